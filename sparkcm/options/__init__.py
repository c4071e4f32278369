"""Every option, declared once. Flags, job-file keys, Params and the docs' table come from here."""
