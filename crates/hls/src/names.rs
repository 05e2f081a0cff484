//! Users' names as C++ identifiers: unchanged where that is safe, and never anything but a name.

use alluvion_ir::statics::Lazy;
use rustc_hash::{FxHashMap, FxHashSet};

/// Keywords, macros, and the names that generated code relies on.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct \
    switch template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void \
    volatile wchar_t while xor xor_eq \
    alloca assert errno i386 linux math_errhandling offsetof stderr stdin stdout unix \
    BUFSIZ EOF INFINITY INLINE MAXFLOAT NAN NDEBUG NULL NZERO WEOF \
    host_pipes kernels pipes queue states sycl tapa ItemBlock KeptState PipeEnd RegisterProtocol TestBlock Top XlsFixed XlsInt \
    alluvion half hls main std cast_bits floor_divide floor_modulo from_bits reverse_bits saturate Packets";

/// Names that the C library declares, which a function cannot share though a variable may hide them.
const LIBRARY: &str = "abort abs access acos acosh asin asinh atan atan2 atanh atoi bind cbrt ceil clock close copysign \
    cos cosh daylight div drem dup erf erfc exit exp exp10 exp2 expm1 fabs fdim ffs finite floor fma fmax fmin fmod \
    free frexp gamma getc hypot index isfinite isinf isnan j0 j1 jn ldexp lgamma link log log10 log1p log2 logb malloc \
    memcpy memset modf nan nearbyint open pause pipe pow printf putc puts qsort raise rand random read remainder \
    remove rename rewind rindex rint round select signal signbit signgam sin sincos sinh sleep sqrt stat sync system \
    tan tanh tgamma time timezone trunc wait write y0 y1 yn FILE";

fn words(list: &'static str) -> FxHashSet<&'static str> {
    list.split_whitespace().collect()
}

/// Whether a standard header may have made the name a macro or a type.
fn looks_taken(name: &str) -> bool {
    let shouts = !name.contains(|character: char| character.is_ascii_lowercase());
    let families = [
        "AC_", "AP_", "M_", "FP_", "LC_", "FLT_", "DBL_", "SEEK_", "EXIT_", "HUGE_", "CLOCK", "SIG",
        "PTHREAD_", "CHAR_", "BYTE_", "MATH_",
    ];
    let is_errno = name.len() > 2
        && name.starts_with('E')
        && name.chars().all(|character| character.is_ascii_alphanumeric());
    let is_limit = ["_MAX", "_MIN", "_WIDTH", "_ENDIAN", "_C"].iter().any(|ending| name.ends_with(ending));
    shouts && (is_errno || is_limit || families.iter().any(|family| name.starts_with(family)))
        || ["ac_", "ap_", "M_"].iter().any(|family| name.starts_with(family))
        || name.strip_prefix("Port").is_some_and(|number| number.parse::<u32>().is_ok())
        || name.ends_with("_t")
            && ["int", "uint", "size", "float", "double", "time", "div", "key", "id", "mode", "off"]
                .iter()
                .any(|stem| name.starts_with(stem))
}

/// Letters, digits and single underscores, starting with a letter.
fn identifier(wanted: &str) -> String {
    let mut name = String::with_capacity(wanted.len());
    for character in wanted.chars() {
        match character {
            _ if character.is_ascii_alphanumeric() => name.push(character),
            _ if !character.is_ascii() => name += &format!("u{:04x}", u32::from(character)),
            _ if name.is_empty() || name.ends_with('_') => {}
            _ => name.push('_'),
        }
    }
    name.truncate(name.trim_end_matches('_').len());
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("v{name}") }
}

/// The identifiers in use in one scope and those around it.
#[derive(Default)]
pub struct Names {
    taken: FxHashSet<String>,
    /// In the order of their declaration, so that leaving a block frees its own.
    declared: Vec<String>,
    /// The last suffix tried for each name, so that many copies of one do not take quadratic time.
    suffixes: FxHashMap<String, usize>,
}

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
        static TAKEN: Lazy<FxHashSet<&str>> = Lazy::new(|| words(RESERVED));
        let mut name = identifier(wanted);
        if TAKEN.contains(name.as_str()) || looks_taken(&name) {
            name += "_";
        }
        let stem = name.trim_end_matches('_').to_owned();
        while self.taken.contains(&name) {
            let suffix = self.suffixes.entry(stem.clone()).or_default();
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        self.taken.insert(name.clone());
        self.declared.push(name.clone());
        name
    }

    pub fn claim_function(&mut self, wanted: &str) -> String {
        static TAKEN: Lazy<FxHashSet<&str>> = Lazy::new(|| words(LIBRARY));
        let name = identifier(wanted);
        let is_library = |name: &str| TAKEN.contains(name);
        // The library has an `f` and an `l` form of each math function.
        let clashes = is_library(&name) || name.strip_suffix(['f', 'l']).is_some_and(is_library);
        self.claim(&if clashes { format!("{name}_kernel") } else { name })
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    /// Frees the names claimed since `mark`.
    pub fn release(&mut self, mark: usize) {
        for name in self.declared.drain(mark..) {
            self.taken.remove(&name);
        }
    }
}
