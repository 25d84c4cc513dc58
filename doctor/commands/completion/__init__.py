"""`gpudoctor completion`."""
