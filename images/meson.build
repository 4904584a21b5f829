images = declare_dependency(
  dependencies: [base, jansson],
  link_with: static_library('images', 'store.c', dependencies: [base, jansson]),
)

# Apart, so that only osaboxctl links libarchive and zlib.
import_needs = [images, dependency('libarchive'), dependency('zlib')]
images_import = declare_dependency(
  dependencies: import_needs,
  link_with: static_library('images_import',
    files('import.c', 'unpack.c'),
    dependencies: import_needs,
  ),
)
