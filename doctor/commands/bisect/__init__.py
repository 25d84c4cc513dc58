"""`gpudoctor bisect`."""
