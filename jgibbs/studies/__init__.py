"""The papers' studies, and the checks of simulation against theory."""
