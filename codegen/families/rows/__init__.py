"""Row specs, and elementwise specs with several outputs, generated from their formulas."""
