sources += files(
  'alerts.c',
  'heartbeat_sender.c',
  'recorder.c',
  'sampling_loop.c',
  'user_command.c',
  'writer_thread.c',
)
