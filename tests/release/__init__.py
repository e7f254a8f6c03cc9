from pathlib import Path

# A folder of records for each release.
RELEASES = [Path(__file__).parent / version for version in ["0.1.0"]]
