"""`gpudoctor repair`: the smallest change after which the check passes."""
