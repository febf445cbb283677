- id: cuspec-check
  name: generated kernels are up to date
  entry: cuspec check
  language: python
  pass_filenames: false
  always_run: true
