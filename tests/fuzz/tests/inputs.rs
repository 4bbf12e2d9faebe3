//! Every seed, and every input that once made a target fail.

use std::fs;
use std::path::Path;

#[test]
fn every_target_passes_on_its_inputs() {
    for (name, check) in paystile_fuzz::TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(name);
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            check(&fs::read(path).unwrap());
        }
    }
}
