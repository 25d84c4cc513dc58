"""`gpudoctor cmake`, and the hidden command behind gpudoctor_check()."""
