"""`gpudoctor fleet`."""
