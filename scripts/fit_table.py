"""Join the shipped rows to the outer sources, and write the wide-range tables. Needs CoolProp."""

import argparse
from pathlib import Path

from tfhydro.analysis.free_energy.equation_of_state import EquationOfState
from tfhydro.analysis.wide_range.fit import fit
from tfhydro.analysis.wide_range.table import DATA_FOLDER, file_name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isotopes", nargs="+", choices=["H", "D"], default=["H", "D"])
    parser.add_argument(
        "--folder", type=Path, default=DATA_FOLDER, help="default: the package's own"
    )
    options = parser.parse_args()
    for isotope in options.isotopes:
        path = options.folder / file_name(isotope)
        fit(EquationOfState.fit("shipped", isotope=isotope)).save(path)
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
