//! The few functions of libm that we and SQLite call, so that no command has to load that library.

macro_rules! provide {
    ($($name:ident($($argument:ident),+)),+) => {$(
        // SAFETY: each takes the place of the C function of that name, and has its signature.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: f64),+) -> f64 {
            libm::$name($($argument),+)
        }
    )+};
}

provide!(exp(x), exp2(x), log(x), log10(x), pow(x, y), sin(x));
