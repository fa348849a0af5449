project(
  'gpuwhy',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'],
)

# Whatever is missing is named with its packages: Debian's or Ubuntu's, then Fedora's or RHEL's.
portable = get_option('portable')
missing = []
if not add_languages('c', native: false, required: false)
  missing += [['a C compiler', 'gcc libc6-dev', 'gcc']]
endif
if not find_program('pkg-config', 'pkgconf', required: false).found()
  missing += [['pkg-config', 'pkg-config', 'pkgconf-pkg-config']]
endif
if not find_program('python3', version: '>=3.9', required: false).found()
  missing += [['python3 (3.9 or later)', 'python3', 'python3']]
endif

can_search = missing.length() == 0
found = {}
foreach wanted : [
  ['libpcre2-8', 'libpcre2-dev', 'pcre2-devel'],
  ['jansson', 'libjansson-dev', 'jansson-devel'],
  ['libzstd', 'libzstd-dev', 'libzstd-devel'],
  ['zlib', 'zlib1g-dev', 'zlib-devel'],
  ['libarchive', 'libarchive-dev', 'libarchive-devel'],
  ['libutf8proc', 'libutf8proc-dev', 'utf8proc-devel'],
  ['libxxhash', 'libxxhash-dev', 'xxhash-devel'],
  ['libevent_extra', 'libevent-dev', 'libevent-devel'],
  ['libevent_core', 'libevent-dev', 'libevent-devel'],
  ['ncursesw', 'libncurses-dev', 'ncurses-devel'],
]
  if can_search
    static = portable and wanted[0] != 'libarchive'
    found += {wanted[0]: dependency(wanted[0], method: 'pkg-config', static: static, required: false)}
    missing += found[wanted[0]].found() ? [] : [wanted]
  else
    # It cannot be looked for yet, so it goes unnamed; its packages save a second round.
    missing += [[[], wanted[1], wanted[2]]]
  endif
endforeach

if missing.length() > 0
  names = []
  debs = []
  rpms = []
  foreach item : missing
    names += item[0]
    debs += item[1] in debs ? [] : item[1]
    rpms += item[2] in rpms ? [] : item[2]
  endforeach
  error(
    'The build cannot find @0@.\n'.format(', '.join(names))
    + '  Debian, Ubuntu: sudo apt install @0@\n'.format(' '.join(debs))
    + '  Fedora, RHEL:   sudo dnf install @0@'.format(' '.join(rpms)),
  )
endif

cc = meson.get_compiler('c')

# Static where the system has that form. A shared libarchive loads libxml2, ICU and Nettle into
# every process, and its pkg-config file would add them to a static link too.
libraries = []
foreach name, library : found
  parts = {'libarchive': ['archive', 'lzma', 'bz2'], 'libutf8proc': ['utf8proc']}.get(name, [])
  static_parts = []
  foreach part : parts
    path = library.get_variable(pkgconfig: 'libdir') / 'lib@0@.a'.format(part)
    static_parts += import('fs').exists(path) ? path : []
  endforeach
  if parts != [] and static_parts.length() == parts.length()
    headers = library.partial_dependency(compile_args: true)
    libraries = [declare_dependency(link_args: static_parts, dependencies: headers)] + libraries
  else
    libraries += library
  endif
endforeach
libraries += [cc.find_library('m'), cc.find_library('dl'), dependency('threads')]
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DGPUWHY_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-format-nonliteral',
    '-Wno-missing-field-initializers',
    '-fstack-protector-strong',
    # Arm's defaults differ. With these, every architecture computes the same report.
    '-fsigned-char',
    '-ffp-contract=off',
  ),
  language: 'c',
)
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

knowledge = custom_target(
  'knowledge',
  output: ['knowledge.c', 'knowledge_ids.h', 'knowledge_examples.h'],
  command: [
    find_program('tools/compile_knowledge.py'),
    meson.current_source_dir() / 'knowledge',
    '@OUTDIR@',
  ],
  depfile: 'knowledge.d',
  depend_files: files(
    'tools/audiences.py',
    'tools/knowledge.py',
    'tools/literal_check.py',
    'tools/stanzas.py',
  ),
)

# Each file becomes a C array of that name.
embedded = []
foreach name, path : {
  'kernels_sm_50': 'src/collect/nvidia/kernels/sm_50.ptx',
  'kernels_sm_80': 'src/collect/nvidia/kernels/sm_80.ptx',
}
  embedded += custom_target(
    name,
    input: path,
    output: name + '.c',
    command: [find_program('tools/embed.py'), name, '@INPUT@'],
    capture: true,
  )
endforeach

page_inputs = files('src/render/assets/page.css', 'src/render/assets/page.js')
if import('fs').exists(get_option('dygraphs'))
  page_inputs += files(get_option('dygraphs'), get_option('dygraphs_licence'))
else
  warning('Pages will have no charts: install libjs-dygraphs, or set -Ddygraphs and -Ddygraphs_licence')
endif
page_assets = custom_target(
  'page_assets',
  input: page_inputs,
  output: 'page_assets.c',
  command: [find_program('tools/page_assets.py'), '@INPUT@'],
  depend_files: files('tools/embed.py'),
  capture: true,
)

subdir('src')
embedded += custom_target(
  'hook_files',
  input: hook_files,
  output: 'hook_files.c',
  command: [find_program('tools/embed.py'), '--list', 'hook_files', '@INPUT@'],
  capture: true,
)
includes = include_directories('src')
core = declare_dependency(
  link_with: static_library(
    'core',
    sources,
    knowledge,
    embedded,
    page_assets,
    include_directories: includes,
    dependencies: libraries,
  ),
  sources: knowledge[1],
  include_directories: includes,
  dependencies: libraries,
)
shims = portable ? files('src/base/old_glibc.c') : []
# The map lists the library code that was linked, for packaging/licences.py.
link_map = portable ? ['-Wl,-Map=gpuwhy.map'] : []
executable('gpuwhy', cli_sources, shims, dependencies: core, link_args: link_map, install: true)

# The module behind `%load_ext gpuwhy`.
python = import('python').find_installation(required: false)
if python.found()
  python.install_sources('src/run/notebook/gpuwhy.py')
endif

subdir('tests')
