"""`gpudoctor env`."""
