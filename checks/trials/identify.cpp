// Only preprocessed. A compiler's own macros and headers say what it is; its name and ldd can mislead.
#ifdef __clang__
"gpudoctor clang" __clang_major__ __clang_minor__ __clang_patchlevel__
#elif defined(__GNUC__)
"gpudoctor gcc" __GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__
#endif

#ifdef __has_include
#if __has_include(<features.h>)
#include <features.h>
#endif
#if __has_include(<bits/c++config.h>)
#include <bits/c++config.h>
#endif
#endif

#ifdef __GLIBC__
"gpudoctor glibc" __GLIBC__ __GLIBC_MINOR__
#endif
#ifdef _GLIBCXX_RELEASE
"gpudoctor libstdcxx" _GLIBCXX_RELEASE
#endif
