"""`gpudoctor inspect`."""
