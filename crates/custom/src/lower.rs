//! Turns a call of a user's operator into a node.

use std::sync::Arc;

use rushlight_backend::MOST_OUTPUTS;
use rushlight_ir::{Builder, Category, DType, ExternalCall, Graph, Op, Size, Type, Var};
use rushlight_ops::{Arg, Record};
use rushlight_schema::{BaseType, Schema};

use crate::forward::{CALL, COLLECT, Collect};
use crate::site::Operands;
use crate::{
    Definition, Derivative, Described, Device, Forward, Function, Order, Outcome, Place, Result,
    Site,
};

/// The device that runs what it can.
#[derive(Clone)]
pub struct Target {
    pub name: Arc<str>,
    /// Absent for a device that is built in.
    pub backend: Option<Arc<dyn Device>>,
}

pub fn lacks_kernel(definition: &Definition, device: &str) -> String {
    let devices = match device {
        "cpu" | "reference" => "`cpu`".into(),
        other => format!("`{other}` or `cpu`"),
    };
    let (name, source) = (definition.name(), &definition.source);
    format!("{name}, defined at {source}, has no kernel for {devices}; register one")
}

/// A call whose node is being put together.
pub struct Draft<'b> {
    pub site: Site,
    pub operands: Operands<'b>,
    /// For each tensor.
    pub orders: Vec<Vec<usize>>,
    /// The positions of the tensors that the kernel changes.
    pub written: Vec<usize>,
    /// The types of the node's other results.
    pub types: Vec<Type>,
}

impl<'b> Draft<'b> {
    /// Tensors are row-major.
    pub fn new(schema: &Arc<Schema>) -> Draft<'b> {
        let (operands, orders, written, types) = Default::default();
        Draft { site: Site::new(schema.clone(), Vec::new()), operands, orders, written, types }
    }

    /// Adds the schema's next argument.
    pub fn add(&mut self, value: &Arg<'b>) -> Result<()> {
        let position = self.site.arguments.len();
        let declared = &self.site.schema.arguments()[position];
        let template = self.operands.add(value, &declared.ty);
        let template = template.map_err(|fault| {
            format!("{} of `{}` {fault}", self.site.describe(position), self.site.schema)
        })?;
        for index in template.tensors() {
            self.orders.push(Vec::from_iter(0..self.operands.tensors[index].rank()));
            self.written.extend(declared.is_written().then_some(index));
        }
        self.site.arguments.push(template);
        Ok(())
    }

    /// Gives the tensors their places, once the node's other results are known.
    pub fn place_tensors(&mut self) -> Result<()> {
        let place = |index: usize| match self.written.binary_search(&index) {
            Ok(before) => Place::Output(self.types.len() + before),
            Err(before) => Place::Input(index - before),
        };
        self.site.places = (0..self.operands.tensors.len()).map(place).collect();
        let outputs = self.types.len() + self.written.len();
        match outputs.max(self.site.results.len()) < MOST_OUTPUTS {
            true => Ok(()),
            false => Err(format!("a call can give and write at most {} tensors", MOST_OUTPUTS - 1)),
        }
    }

    /// Asks a backend whether it runs the call.
    pub fn is_taken_by(&self, target: &Target) -> Result<bool> {
        let Some(backend) = &target.backend else { return Ok(true) };
        let mut described = Described::default();
        let mut add = |is_output, ty: &Type| {
            let sizes = ty.shape.iter().map(|size| size.known_usize().unwrap_or(usize::MAX));
            described.add(is_output, 0, ty.dtype, &Vec::from_iter(sizes));
        };
        self.types.iter().for_each(|ty| add(true, ty));
        for (index, tensor) in self.operands.tensors.iter().enumerate() {
            add(self.written.contains(&index), &tensor.ty());
        }
        backend.runs(&described.call(&self.site))
    }

    /// Adds the node. Its results are those of `types`, and then the written tensors.
    pub fn finish(self, builder: &'b Builder, work: Work) -> (Vec<Var<'b>>, Arc<Forward>) {
        let Draft { mut site, operands, orders, written, mut types } = self;
        let Work { device, kernel, slot, shapes, derivative, body, has_effect } = work;
        site.is_on_device = device.is_some();
        types.extend(written.iter().map(|&index| operands.tensors[index].ty()));
        let name = site.schema.full_name().into();
        let forward = Arc::new(Forward { site, kernel, slot, shapes, derivative, body });
        let (attributes, scalars) = (forward.clone(), operands.scalars);
        let call = ExternalCall {
            name,
            kernel: CALL,
            attributes,
            device,
            scalars,
            orders,
            written,
            has_effect,
        };
        (builder.node(Op::External(call.into()), &operands.tensors, types), forward)
    }
}

/// Who runs a call.
pub struct Work {
    pub device: Option<Arc<str>>,
    pub kernel: Option<Function>,
    pub slot: String,
    pub shapes: Option<Function>,
    pub derivative: Derivative,
    pub body: Option<Graph>,
    pub has_effect: bool,
}

pub fn lower<'b>(
    definition: &Definition,
    target: Option<&Target>,
    call: &rushlight_ops::Call<'b>,
) -> Result<Vec<Arg<'b>>> {
    definition.check_gradient_slots()?;
    let schema = &definition.schema;
    let traced = call
        .traced
        .as_ref()
        .ok_or_else(|| format!("{} can only be called by the model itself", definition.name()))?;
    let mut draft = Draft::new(schema);
    (0..schema.arguments().len()).try_for_each(|position| draft.add(call.arg_at(position)))?;
    let records = add_results(&mut draft, traced)?;
    let is_late = draft.site.results.iter().any(|own| matches!(own, Outcome::Late { .. }));
    let work = choose(definition, target, &draft, is_late)?;
    if definition.order == Order::Traced
        && work.device.is_none()
        && traced.orders.len() == draft.orders.len()
    {
        draft.orders.clone_from(&traced.orders);
    }
    let (tensors, scalars) = (draft.operands.tensors.clone(), draft.operands.scalars.clone());
    let (orders, first_written) = (draft.orders.clone(), draft.types.len());
    let (values, forward) = draft.finish(call.builder, work);
    let mut updates = values[first_written..].iter().copied();
    for (declared, template) in schema.arguments().iter().zip(&forward.site.arguments) {
        if declared.is_written() {
            call.update_list(
                &declared.name,
                updates.by_ref().take(template.tensors().len()).collect(),
            );
        }
    }
    let mut late = Vec::new().into_iter();
    if is_late {
        let (sizes, name) = (values[0], schema.full_name().into());
        let types = late_types(&forward.site, &records, sizes);
        let collect = ExternalCall {
            name,
            kernel: COLLECT,
            attributes: Arc::new(Collect(forward.clone())),
            device: None,
            scalars,
            orders: [orders, vec![vec![0]]].concat(),
            written: Vec::new(),
            has_effect: true,
        };
        late = call
            .builder
            .node(Op::External(collect.into()), &[tensors, vec![sizes]].concat(), types)
            .into_iter();
    }
    let result = |outcome: &Outcome| match *outcome {
        Outcome::Tensor(Place::Output(at)) | Outcome::Argument(Place::Output(at)) => {
            values[at].into()
        }
        Outcome::Number(Place::Output(at)) => values[at].item().into(),
        Outcome::Late { is_number: true, .. } => {
            late.next().map_or(Arg::None, |own| own.item().into())
        }
        Outcome::Late { .. } => late.next().into(),
        _ => Arg::None,
    };
    Ok(forward.site.results.iter().map(result).collect())
}

/// Holds the file's results against the schema's returns, and gives the record of each.
fn add_results(draft: &mut Draft<'_>, traced: &rushlight_ops::Traced) -> Result<Vec<Record>> {
    let schema = draft.site.schema.clone();
    let misfit = || format!("the results that the file records do not fit `{schema}`");
    let (mut lengths, mut returns) = (traced.list_lengths.iter(), Vec::new());
    for own in schema.returns() {
        let is_list = matches!(own.ty.without_optional(), rushlight_schema::Type::List(..));
        let start = returns.len();
        let is_absent = own.ty != *own.ty.without_optional()
            && matches!(traced.results.get(start), Some(Record::None));
        let count = if is_list && !is_absent { *lengths.next().ok_or_else(misfit)? } else { 1 };
        returns.extend(std::iter::repeat_n(own, count));
        draft.site.returns.push(start..returns.len());
    }
    let records = traced.results.get(..returns.len()).ok_or_else(misfit)?;
    let is_late = records.iter().zip(&returns).any(|(record, own)| {
        own.alias.is_none() && matches!(record, Record::Tensor(_, sizes) if sizes.contains(&None))
    });
    let mut late_sizes = 0;
    for (record, own) in records.iter().zip(&returns) {
        let (dtype, sizes, is_number) = match (record, own.ty.base()) {
            _ if own.alias.is_some() => {
                draft.site.results.push(Outcome::Argument(Place::Output(0)));
                continue;
            }
            (Record::None, _) if own.ty != *own.ty.without_optional() => {
                draft.site.results.push(Outcome::None);
                continue;
            }
            (Record::Tensor(dtype, sizes), BaseType::Tensor) => (*dtype, &sizes[..], false),
            (Record::Tensor(..), _) | (_, BaseType::Tensor) => return Err(misfit()),
            (_, BaseType::Int | BaseType::SymInt) => (DType::I64, &[][..], true),
            (_, BaseType::Bool | BaseType::SymBool) => (DType::Bool, &[][..], true),
            (Record::Number(category), BaseType::Scalar) => (category.widest(), &[][..], true),
            _ => (Category::Float.widest(), &[][..], true),
        };
        let place = Place::Output(draft.types.len());
        let outcome = if is_late {
            late_sizes += sizes.len();
            let sizes =
                sizes.iter().map(|size| Some(draft.operands.scalar(size.clone()?))).collect();
            Outcome::Late { dtype, sizes, is_number }
        } else {
            draft.types.push(Type::new(dtype, sizes.iter().flatten()));
            if is_number { Outcome::Number(place) } else { Outcome::Tensor(place) }
        };
        draft.site.results.push(outcome);
    }
    draft.types.extend(is_late.then(|| Type::new(DType::I64, [late_sizes])));
    draft.place_tensors()?;
    for (outcome, own) in draft.site.results.iter_mut().zip(returns) {
        let source = schema
            .arguments()
            .iter()
            .position(|argument| own.alias.is_some() && argument.alias == own.alias);
        if let Some(position) = source {
            let tensor = *draft.site.arguments[position].tensors().first().ok_or_else(misfit)?;
            *outcome = Outcome::Argument(draft.site.places[tensor]);
        }
    }
    Ok(records.to_vec())
}

/// The types of the late results, with a new symbol for each size that depends on data.
fn late_types(site: &Site, records: &[Record], sizes: Var<'_>) -> Vec<Type> {
    let mut positions = 0usize..;
    let mut size = |known: &Option<Size>| {
        let position = positions.next().unwrap_or_default();
        known.clone().unwrap_or_else(|| sizes.slice(0, position, 1, 1).item_up_to(&i64::MAX.into()))
    };
    let types = site.results.iter().zip(records).filter_map(|pair| match pair {
        (Outcome::Late { dtype, .. }, Record::Tensor(_, known)) => {
            Some(Type::new(*dtype, known.iter().map(&mut size)))
        }
        (&Outcome::Late { dtype, .. }, _) => Some(Type { dtype, shape: Vec::new() }),
        _ => None,
    });
    types.collect()
}

fn choose(
    definition: &Definition,
    target: Option<&Target>,
    draft: &Draft<'_>,
    is_late: bool,
) -> Result<Work> {
    let derivative = match (&definition.save, &definition.backward) {
        (Some(save), Some(backward)) => Derivative::OnHost {
            save: save.clone(),
            backward: backward.clone(),
            differentiable: definition.differentiable.clone(),
        },
        _ => Derivative::OfBody,
    };
    let has_effect = is_late || !draft.written.is_empty() || definition.schema.returns().is_empty();
    let shapes = definition.shapes.clone();
    let work = Work {
        device: None,
        kernel: None,
        slot: "cpu kernel".into(),
        shapes,
        derivative,
        body: None,
        has_effect,
    };
    let name = definition.name();
    if draft.operands.tensors.is_empty() {
        let missing = || {
            format!(
                "{name} is called without a tensor, so no device is implied; register a factory kernel"
            )
        };
        let kernel = Some(definition.factory.clone().ok_or_else(missing)?);
        return Ok(Work { kernel, slot: "factory kernel".into(), ..work });
    }
    let needs_host =
        is_late || draft.site.results.iter().any(|own| matches!(own, Outcome::Number(_)));
    let on_device = target.and_then(|target| Some((target, definition.on(&target.name)?)));
    if let Some((target, own)) = on_device.filter(|(_, own)| !own.is_derived && !needs_host)
        && draft.is_taken_by(target)?
    {
        let derivative = own.backward.clone().map_or(work.derivative, Derivative::OnDevice);
        let (device, slot) = (Some(target.name.clone()), format!("{} kernel", target.name));
        return Ok(Work { device, kernel: own.kernel.clone(), slot, derivative, ..work });
    }
    match (definition.on("cpu"), on_device) {
        (Some(own), _) => Ok(Work { kernel: own.kernel.clone(), ..work }),
        (None, Some((target, _))) if needs_host => Err(format!(
            "{name} gives a number or a size that depends on data, which `{}` cannot; register a cpu kernel",
            target.name
        )),
        (None, _) => Err(lacks_kernel(definition, "cpu")),
    }
}
