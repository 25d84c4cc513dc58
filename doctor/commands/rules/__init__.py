"""`gpudoctor rules`."""
