"""`python -m nmph_db` is the `nmph` command."""

from nmph_db.cli import main

if __name__ == "__main__":
    main()
