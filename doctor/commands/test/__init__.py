"""`gpudoctor test`."""
