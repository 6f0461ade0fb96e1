"""The jail that needs no privilege: Landlock, seccomp, and a supervisor that stands in for both."""
