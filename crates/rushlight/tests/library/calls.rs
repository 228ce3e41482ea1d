//! Calls that succeed.

use rushlight::{DType, Input, Model, Outputs, Result, TensorView, TensorViewMut};

use crate::support::{first, floats, model, ones, session};

#[test]
fn inputs_go_by_name_in_any_order() -> Result<()> {
    let x = TensorView::new(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0], [3, 2])?;
    let inputs: [(_, Input); 3] = [("shift", 10.into()), ("y", x.into()), ("x", x.into())];
    let outputs = session("scaled").run(inputs)?;
    let listed = Vec::from_iter(outputs.iter().map(|(name, x)| (name, x.dtype(), x.shape())));
    assert_eq!(listed, [("0", DType::F32, &[3, 2][..]), ("1", DType::I64, &[])]);
    assert_eq!(floats(outputs.get(0)?), [11.0, 14.0, 19.0, 26.0, 35.0, 46.0]);
    assert_eq!(outputs.get(1)?.as_slice::<i64>()?, [3]);
    Ok(())
}

#[test]
fn inputs_may_have_any_strides() -> Result<()> {
    let transposed = TensorView::strided(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0], [3, 2], [1, 3])?;
    let repeated = TensorView::strided(&[1f32, -1.0], [3, 2], [0, 1])?;
    let inputs: [(_, Input); 3] =
        [("x", transposed.into()), ("y", repeated.into()), ("shift", 0.into())];
    assert_eq!(first(session("scaled").run(inputs)), [1.0, -4.0, 2.0, -5.0, 3.0, -6.0]);
    Ok(())
}

#[test]
fn outputs_are_reused_across_sizes_and_models() -> Result<()> {
    let (mut scaled, mut paired, mut outputs) =
        (session("scaled"), session("paired"), Outputs::new());
    for rows in [8, 3, 5] {
        let x = ones(&[rows, 2]);
        scaled.run_into([(&x).into(), (&x).into(), 2.into(), Input::fixed()], &mut outputs)?;
        assert_eq!((outputs.len(), floats(outputs.get(0)?)), (2, vec![3.0; 2 * rows]));
        paired.run_into([&ones(&[2 * rows])], &mut outputs)?;
        assert_eq!((outputs.len(), floats(outputs.get(0)?)), (1, vec![2.0; rows]));
    }
    Ok(())
}

#[test]
fn a_write_reaches_the_caller_through_any_strides() -> Result<()> {
    let (mut session, mut x) = (session("doubling"), ones(&[2, 2]));
    assert_eq!(first(session.run([("x", &mut x)])), [8.0]);
    assert_eq!(floats(&x), [2.0; 4]);

    let mut values = [1f32, 2.0, 3.0, 4.0, 5.0];
    let bytes = bytemuck::cast_slice_mut(&mut values);
    let gapped = TensorViewMut::from_bytes(DType::F32, bytes, [2, 2], [1, 3])?;
    assert_eq!(first(session.run([("x", gapped)])), [24.0]);
    assert_eq!(values, [2.0, 4.0, 3.0, 8.0, 10.0]);
    Ok(())
}

#[test]
fn a_seed_repeats_a_sequence() {
    let (model, x) = (model("noise"), ones(&[64]));
    let two_draws = |seed: Option<u64>| {
        let mut session = model.session().unwrap();
        seed.inspect(|&seed| session.seed(seed));
        [(); 2].map(|()| first(session.run([("x", &x)])))
    };
    let draws = two_draws(Some(1));
    assert_ne!(draws[0], draws[1]);
    assert_eq!(draws, two_draws(Some(1)));
    assert_ne!(draws, two_draws(Some(2)));
    assert_ne!(two_draws(None), two_draws(None));
}

#[test]
fn threads_share_a_model_and_own_their_sessions() {
    fn require_thread_safety<T: Send + Sync>() {}
    require_thread_safety::<(Model, Outputs)>();
    let model = model("paired");
    std::thread::scope(|scope| {
        for pairs in 2..6 {
            let mut session = model.session().unwrap();
            scope.spawn(move || {
                for _ in 0..50 {
                    assert_eq!(first(session.run([("x", &ones(&[2 * pairs]))])), vec![2.0; pairs]);
                }
            });
        }
    });
}
