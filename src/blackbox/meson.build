sources += files(
  'box.c',
  'entry.c',
  'heartbeat.c',
  'load_evidence.c',
  'load_history.c',
  'ring_file.c',
  'run_encoding.c',
  'run_records.c',
  'sample_packing.c',
  'stress_records.c',
  'summarize.c',
  'writer.c',
)
