//! Runs of operators that a backend compiles as one.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rushlight_backend::{Arguments, Kernel, KernelError, MOST_OUTPUTS};
use rushlight_custom::{Call, Described, Forward, Outcome, Place, Result, Site, Template};
use rushlight_ir::{DType, Expr, Graph, Layout, Node, Number, Op, Size, Value};
use rushlight_schema::Schema;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Shared;
use crate::abi::RushlightBackend;
use crate::calls::Context;
use crate::host::HOST;
use crate::memory::Functions;

pub const SUBGRAPH: &str = "plugin::subgraph";
/// The sets of sizes for which one subgraph stays compiled.
const MOST_COMPILED: usize = 16;

static SCHEMAS: LazyLock<[Arc<Schema>; 2]> = LazyLock::new(|| {
    [
        "plugin::subgraph() -> Tensor[]",
        "aten::as_strided_copy(Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor",
    ]
    .map(|text| Schema::parse(text).expect("it is valid").into())
});

pub enum Piece<'g> {
    Node(&'g Node),
    Group(Group<'g>),
}

pub struct Group<'g> {
    pub nodes: Vec<&'g Node>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// The call of a node that belongs in a subgraph.
fn member(node: &Node) -> Option<(&Forward, &[Expr])> {
    let Op::External(call) = &node.op else { return None };
    let forward = call.attributes.downcast_ref::<Forward>().filter(|own| own.kernel.is_none())?;
    Some((forward, &call.scalars))
}

/// The graph's nodes in an order that can run, with each run of members as one piece.
pub fn pieces(graph: &Graph) -> Vec<Piece<'_>> {
    let uses = graph.use_counts();
    let (mut pieces, mut open, mut inside) = (Vec::new(), Vec::new(), FxHashSet::default());
    for node in &graph.nodes {
        let reads_inside = node.inputs.iter().any(|input| inside.contains(input));
        if member(node).is_some() || node.op.is_view() && reads_inside {
            inside.extend(node.outputs.iter().copied());
            open.push(node);
            continue;
        }
        if reads_inside || node.op.has_effect() {
            close(&std::mem::take(&mut open), &uses, &mut pieces);
            inside.clear();
        }
        pieces.push(Piece::Node(node));
    }
    close(&open, &uses, &mut pieces);
    pieces
}

fn close<'g>(nodes: &[&'g Node], uses: &[usize], pieces: &mut Vec<Piece<'g>>) {
    let made = Vec::from_iter(nodes.iter().flat_map(|node| node.outputs.iter().copied()));
    let mut reads = FxHashMap::from_iter(made.iter().map(|&value| (value, 0)));
    let mut inputs = Vec::new();
    for &input in nodes.iter().flat_map(|node| &node.inputs) {
        *reads.entry(input).or_insert_with(|| {
            inputs.push(input);
            0
        }) += 1;
    }
    let outputs =
        Vec::from_iter(made.into_iter().filter(|value| reads[value] < uses[value.index()]));
    if nodes.iter().all(|node| node.op.is_view()) {
        pieces.extend(nodes.iter().map(|node| Piece::Node(node)));
    } else if outputs.len() < MOST_OUTPUTS {
        pieces.push(Piece::Group(Group { nodes: nodes.to_vec(), inputs, outputs }));
    } else {
        nodes.chunks(nodes.len().div_ceil(2)).for_each(|half| close(half, uses, pieces));
    }
}

/// An operator of a subgraph.
struct Member {
    site: Site,
    /// The `id` of each input and output.
    tensors: [Vec<usize>; 2],
    /// Its own among the subgraph's scalars.
    scalars: std::ops::Range<usize>,
}

pub struct Subgraph {
    functions: Arc<Functions>,
    site: Site,
    members: Vec<Member>,
    /// By `id`: a dtype, and the scalars that are the sizes.
    types: Vec<(DType, std::ops::Range<usize>)>,
    outputs: Vec<usize>,
    constants: Vec<bool>,
    /// With the scalars that each is for. The last was used last.
    compiled: Mutex<Vec<(Vec<Number>, Arc<Compiled>)>>,
}

struct Compiled(Arc<Functions>, Shared<*mut c_void>);

impl Drop for Compiled {
    fn drop(&mut self) {
        let RushlightBackend { discard, context, .. } = self.0.table.0;
        // SAFETY: `compile` stored this value, and no run has it any more.
        discard.into_iter().for_each(|discard| unsafe { discard(context, self.1.0) });
    }
}

/// A site with these arguments, whose tensors are the step's operands in order.
fn plain_site(
    schema: &Arc<Schema>,
    arguments: Vec<Template>,
    inputs: usize,
    outputs: usize,
) -> Site {
    Site {
        places: (0..inputs).map(Place::Input).collect(),
        results: (0..outputs).map(|index| Outcome::Tensor(Place::Output(index))).collect(),
        returns: std::iter::once(0..outputs).collect(),
        is_on_device: true,
        ..Site::new(schema.clone(), arguments)
    }
}

/// A view as a call of `as_strided_copy`, and that call's scalars.
fn view(graph: &Graph, node: &Node) -> Result<(Site, Vec<Expr>)> {
    let (input, shape) =
        (Layout::contiguous(&graph.ty(node.inputs[0]).shape), &graph.ty(node.outputs[0]).shape);
    let layout = node.op.view_layout(&input, shape).ok_or("strides cannot express a view")?;
    let list = |start| Template::List((start..start + shape.len()).map(Template::Scalar).collect());
    let arguments =
        vec![Template::Tensor(0), list(0), list(shape.len()), Template::Scalar(2 * shape.len())];
    let sizes = layout.shape.into_iter().chain(layout.strides).chain([layout.offset]);
    Ok((plain_site(&SCHEMAS[1], arguments, 1, 1), sizes.map(Expr::from).collect()))
}

impl Subgraph {
    /// The kernel, and the scalars that its step needs.
    pub fn new(
        functions: Arc<Functions>,
        graph: &Graph,
        group: &Group<'_>,
        constants: Vec<bool>,
    ) -> Result<(Subgraph, Vec<Expr>)> {
        let values = group.inputs.iter().chain(group.nodes.iter().flat_map(|node| &node.outputs));
        let (mut ids, mut types, mut scalars) = (FxHashMap::default(), Vec::new(), Vec::new());
        for (id, &value) in values.enumerate() {
            let (ty, start) = (graph.ty(value), scalars.len());
            scalars.extend(ty.shape.iter().map(|size: &Size| Expr::from(size)));
            types.push((ty.dtype, start..scalars.len()));
            ids.insert(value, id);
        }
        let ids_of = |values: &[Value]| Vec::from_iter(values.iter().map(|value| ids[value]));
        let mut members = Vec::new();
        for node in &group.nodes {
            let (site, own) = match member(node) {
                Some((forward, own)) => (forward.site.clone(), own.to_vec()),
                None => view(graph, node)?,
            };
            let tensors = [&node.inputs[..], &node.outputs].map(ids_of);
            members.push(Member {
                site,
                tensors,
                scalars: scalars.len()..scalars.len() + own.len(),
            });
            scalars.extend(own);
        }
        let arguments = (0..group.inputs.len()).map(Template::Tensor).collect();
        let site = plain_site(&SCHEMAS[0], arguments, group.inputs.len(), group.outputs.len());
        let (outputs, compiled) = (ids_of(&group.outputs), Mutex::default());
        Ok((Subgraph { functions, site, members, types, outputs, constants, compiled }, scalars))
    }

    fn context<'c>(&'c self, call: &'c Call<'c>) -> Context<'c> {
        let mut context = Context::new(call);
        context.boundary = (&self.outputs, &self.constants);
        context
    }

    fn compiled_for(&self, arguments: &Arguments<'_>) -> Result<Arc<Compiled>> {
        let scalars = arguments.binding().scalars;
        let mut all = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = match all.iter().rposition(|(own, _)| own == scalars) {
            Some(position) => all.remove(position),
            None => (scalars.to_vec(), self.compile(arguments)?.into()),
        };
        if all.len() == MOST_COMPILED {
            all.remove(0);
        }
        let compiled = entry.1.clone();
        all.push(entry);
        Ok(compiled)
    }

    #[cold]
    fn compile(&self, arguments: &Arguments<'_>) -> Result<Compiled> {
        let scalars = arguments.binding().scalars;
        let describe = |member: &Member| {
            let mut described = Described::default();
            described.scalars = scalars[member.scalars.clone()].to_vec();
            for (is_output, ids) in [false, true].into_iter().zip(&member.tensors) {
                for &id in ids {
                    let (dtype, sizes) = self.types[id].clone();
                    let sizes =
                        scalars[sizes].iter().map(|size| size.as_int().unwrap_or(0) as usize);
                    described.add(is_output, id, dtype, &Vec::from_iter(sizes));
                }
            }
            described
        };
        let described = Vec::from_iter(self.members.iter().map(describe));
        let calls = Vec::from_iter(
            described.iter().zip(&self.members).map(|(own, member)| own.call(&member.site)),
        );
        let nodes = Vec::from_iter(calls.iter().map(|call| self.context(call)));
        let call = Call::running(&self.site, arguments);
        let mut whole = self.context(&call);
        whole.nodes = &nodes;
        let RushlightBackend { compile, context, .. } = self.functions.table.0;
        let (compile, mut compiled) = (compile.ok_or("`compile` is null")?, ptr::null_mut());
        // SAFETY: the plugin's function and its context last as long as the process.
        whole.run(|call| unsafe { compile(&HOST, call, context, &mut compiled) })?;
        Ok(Compiled(self.functions.clone(), Shared(compiled)))
    }
}

impl Kernel for Subgraph {
    fn run(&self, arguments: &Arguments<'_>) -> std::result::Result<(), KernelError> {
        let (name, count) = (&self.functions.name, self.members.len());
        let failed = |what, fault| {
            format!(
                "the backend `{name}` failed to {what} a subgraph of {count} operators: {fault}"
            )
        };
        let compiled = self.compiled_for(arguments).map_err(|fault| failed("compile", fault))?;
        let (run, call) = (
            self.functions.table.0.run.ok_or("`run` is null")?,
            Call::running(&self.site, arguments),
        );
        // SAFETY: `compile` stored this value, and it is not discarded while we hold it.
        let outcome = self.context(&call).run(|call| unsafe { run(&HOST, call, compiled.1.0) });
        Ok(outcome.and_then(|()| call.check_delivered()).map_err(|fault| failed("run", fault))?)
    }
}
