#![no_main]

use millrace_parsers::text::TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.sow(env!("CARGO_MANIFEST_DIR")), |input: &[u8]| {
    TARGET.run(input);
});
