"""Commands that measure, plan or repeat runs: bench, plan, scan, scf and the import check."""
