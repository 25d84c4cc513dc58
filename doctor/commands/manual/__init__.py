"""`gpudoctor manual`."""
