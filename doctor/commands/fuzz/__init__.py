"""`gpudoctor fuzz`."""
