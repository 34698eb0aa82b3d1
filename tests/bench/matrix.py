"""The tests on the runtimes and platforms that `make test` leaves out."""
import subprocess
import sys

from harness import builds

if __name__ == "__main__":
    sys.exit(subprocess.run([builds.REPOSITORY / "scripts/run-tests", "-m", "matrix"]).returncode)
