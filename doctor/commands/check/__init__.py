"""`gpudoctor check`."""
