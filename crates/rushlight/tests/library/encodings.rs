//! A sample of each version of what `rushlight.save` writes, from `scripts/encoding_sample.py`.

use std::collections::HashMap;

use rushlight::{Model, Result, unstable};

use crate::support::{fixture, floats};

#[test]
fn version_1_gives_pytorchs_answers() -> Result<()> {
    let bytes = std::fs::read(fixture("encoding_1.safetensors")).unwrap();
    let expected = HashMap::<_, _>::from_iter(unstable::tensor_file::decode(&bytes).unwrap());
    let outputs =
        Model::load(fixture("encoding_1.pt2"))?.session()?.run([("x", &expected["x"])])?;
    assert_eq!(outputs.len(), expected.len() - 1);
    for position in 0..outputs.len() {
        let (ours, theirs) = (outputs.get(position)?, &expected[&position.to_string()]);
        assert_eq!(ours.shape(), theirs.shape());
        for (ours, theirs) in floats(ours).into_iter().zip(floats(theirs)) {
            assert!((ours - theirs).abs() < 1e-4, "output {position} has {ours} for {theirs}");
        }
    }
    Ok(())
}
