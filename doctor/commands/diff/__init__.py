"""`gpudoctor diff`."""
