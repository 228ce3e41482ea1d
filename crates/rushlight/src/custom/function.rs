//! Functions whose signatures give a schema.

use super::{Call, KernelResult, Parameter, Results};

/// A function of `N` [`Parameter`]s, at most twelve, that returns a [`KernelResult`] of [`Results`].
pub trait Function<Parameters, const N: usize>: Send + Sync + 'static {
    /// Of each argument, and of the returns.
    #[doc(hidden)]
    fn types(&self) -> ([String; N], String);
    #[doc(hidden)]
    fn run(&self, call: &Call<'_>) -> KernelResult;
}

/// The first bound lets the parameters be inferred, and the second lets them borrow from any call.
macro_rules! function {
    ($count:literal; $($parameter:ident $position:literal)*) => {
        impl<Body, Returned, $($parameter),*> Function<($($parameter,)*), $count> for Body
        where
            Body: Fn($($parameter),*) -> KernelResult<Returned>
                + for<'a> Fn($($parameter::Borrowed<'a>),*) -> KernelResult<Returned>
                + Send + Sync + 'static,
            Returned: Results,
            $($parameter: Parameter,)*
        {
            fn types(&self) -> ([String; $count], String) {
                ([$($parameter::schema_type()),*], Returned::schema_type())
            }

            fn run(&self, call: &Call<'_>) -> KernelResult {
                // Passing it on picks the second bound.
                fn borrowing<$($parameter,)* Returned>(
                    body: &impl Fn($($parameter),*) -> Returned,
                    #[allow(unused_variables)] arguments: ($($parameter,)*),
                ) -> Returned {
                    #[allow(non_snake_case)]
                    let ($($parameter,)*) = arguments;
                    body($($parameter),*)
                }
                let results = borrowing(self, ($(call.at::<$parameter>($position)?,)*))?;
                Ok(call.set_results(results)?)
            }
        }
    };
}

function!(0;);
function!(1; A 0);
function!(2; A 0 B 1);
function!(3; A 0 B 1 C 2);
function!(4; A 0 B 1 C 2 D 3);
function!(5; A 0 B 1 C 2 D 3 E 4);
function!(6; A 0 B 1 C 2 D 3 E 4 F 5);
function!(7; A 0 B 1 C 2 D 3 E 4 F 5 G 6);
function!(8; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
function!(9; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8);
function!(10; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9);
function!(11; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10);
function!(12; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
