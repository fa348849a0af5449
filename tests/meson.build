if get_option('tests')
  cmocka = dependency('cmocka')
  units = ['assertion', 'base', 'clean_line', 'clock', 'diagnose', 'evidence', 'examples', 'os']
  units += ['pattern_cache', 'pickle', 'prefilter']
  units += ['record', 'ring', 'series', 'shortage', 'slow_cause', 'space', 'total']
  foreach name : units
    source = 'unit/test_@0@.c'.format(name)
    test(name, executable('test_' + name, source, shims, dependencies: [core, cmocka]), timeout: 120)
  endforeach

  shared_module('bmc', 'sim/bmc.c')
  executable('ipmi_raw', 'sim/ipmi_raw.c')
  shared_module('slow_disk', 'sim/slow_disk.c')
  shared_module('lost_server', 'sim/lost_server.c')
  shared_module('stuck_resolver', 'sim/stuck_resolver.c')
  shared_module('stuck_proc', 'sim/stuck_proc.c')
  shared_module('kill_at_step', 'sim/kill_at_step.c')
  executable('fake_recorder', 'sim/fake_recorder.c', shims, dependencies: core)
  executable('list_checkpoints', 'sim/list_checkpoints.c', shims, dependencies: core)
  executable('ram_hog', 'sim/ram_hog.c', override_options: ['b_sanitize=none'])

  # The simulated machine's libraries. NVIDIA renumbered some fields between these two headers.
  stand_ins = {'cuda': ['sim/cuda.c', '-Wno-missing-prototypes']}
  foreach branch, header : {'390': '13.0.39', '535': '13.0.39', '580': '13.0.39', '590': '13.1.68'}
    directory = run_command('../tools/nvml_header.sh', header, check: true).stdout().strip()
    stand_ins += {'nvml-' + branch: ['sim/nvml.c', ['-DBRANCH=' + branch, '-isystem' + directory]]}
  endforeach
  foreach name, recipe : stand_ins
    shared_module(
      name,
      recipe[0],
      'sim/load.c',
      'sim/state.c',
      include_directories: includes,
      dependencies: cc.find_library('m'),
      c_args: recipe[1],
    )
  endforeach
endif

if get_option('fuzz')
  foreach name : ['explain', 'decode', 'document', 'probes', 'stacks', 'cuda', 'box', 'checkpoint', 'capture', 'datagram']
    executable(
      'fuzz_' + name,
      'fuzz/fuzz_@0@.c'.format(name),
      dependencies: core,
      link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif

if portable
  executable(
    'libraries',
    'portable/libraries.c',
    shims,
    c_args: '-DNCURSES_WIDECHAR',
    dependencies: [dependency('libevent', static: true), dependency('ncursesw', static: true)],
  )
endif

if portable and meson.is_cross_build()
  shared_module('exec_emulated', 'sim/exec_emulated.c')
endif
