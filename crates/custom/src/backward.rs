//! Gradients of users' operators. One step runs save-for-backward and then backward, on the
//! arguments and results that the plan has kept for it.

use std::any::Any;
use std::sync::Arc;

use rushlight_backend::{Arguments, Kernel, KernelError, MOST_OUTPUTS, Registry};
use rushlight_gradients::{Rule, Shares, Step};
use rushlight_ir::{DType, ExternalCall, Op};
use rushlight_schema::BaseType;

use crate::call::Role;
use crate::forward::{CALL, COLLECT, Collect};
use crate::{
    Call, Derivative, Forward, Function, Operand, Outcome, Place, Result, Site, Template, Value,
};

const BACKWARD: &str = "custom::backward";

pub fn register(registry: &mut Registry) {
    registry.define_variadic::<Backward>(BACKWARD);
    let second_order =
        |s: &Step<'_, '_>| format!("the backward function of {} has no gradient", external(s).name);
    registry.attach(BACKWARD, Rule::new(move |s| Err(second_order(s))));
    registry.attach(CALL, Rule::new(shares));
    registry.attach(COLLECT, Rule::new(shares));
}

fn external<'s>(s: &'s Step<'_, '_>) -> &'s ExternalCall {
    let Op::External(call) = s.op else { unreachable!("only external calls have these rules") };
    call
}

fn shares<'b>(s: &Step<'_, 'b>) -> Result<Shares<'b>> {
    let (call, attributes) = (external(s), &external(s).attributes);
    let collected = || attributes.downcast_ref::<Collect>().map(|collect| &*collect.0);
    let forward =
        attributes.downcast_ref::<Forward>().or_else(collected).ok_or("a call has no site")?;
    let (save, backward, differentiable) = match (&forward.derivative, &forward.body) {
        (Derivative::OfBody, Some(body)) => {
            return s.through(|nested, inputs| nested.inline(body, inputs));
        }
        (Derivative::OfBody, None) => {
            return Err(format!(
                "differentiation is not implemented for {}: it needs a save-for-backward and a backward function",
                call.name
            ));
        }
        (Derivative::OnHost { save, backward, differentiable }, _) => {
            (Some(save), backward, differentiable.as_deref())
        }
        (Derivative::OnDevice(backward), _) => (None, backward, None),
    };
    let count = call.orders.len() - usize::from(call.kernel == COLLECT);
    let (mut inputs, mut orders) = (s.inputs[..count].to_vec(), call.orders[..count].to_vec());
    let mut site = Site { is_on_device: save.is_none(), ..forward.site.clone() };
    // An out form's outputs are among its arguments, and are now inputs like the other results.
    for (index, place) in site.places.iter_mut().enumerate() {
        *place = match *place {
            Place::Output(output) if index >= count => Place::Input(count + output),
            _ => Place::Input(index),
        };
    }
    inputs.extend(&s.results);
    let (mut results, mut flows) = (0.., false);
    for (index, outcome) in site.results.iter_mut().enumerate() {
        let is_number =
            matches!(outcome, Outcome::Number(_) | Outcome::Late { is_number: true, .. });
        let Some(result) = (!matches!(outcome, Outcome::None)).then(|| results.next()).flatten()
        else {
            site.cotangents.push(None);
            continue;
        };
        let place = Place::Input(count + result);
        *outcome = if is_number { Outcome::Number(place) } else { Outcome::Tensor(place) };
        let returned = site.returns.iter().position(|own| own.contains(&index));
        let is_flagged = differentiable.zip(returned).is_none_or(|(flags, at)| flags[at]);
        let has_cotangent = is_flagged && !is_number && !s.results[result].dtype().is_integral();
        site.cotangents.push(has_cotangent.then_some(Place::Input(inputs.len())));
        inputs.extend(has_cotangent.then(|| s.cotangent(result)));
        flows |= has_cotangent && s.cotangents[result].is_some();
    }
    if !flows {
        return Ok(vec![None; s.inputs.len()]);
    }
    let mut types = Vec::new();
    for (input, &is_needed) in s.inputs[..count].iter().zip(&s.needed) {
        let is_inexact = !input.dtype().is_integral();
        site.gradients.push((is_needed, is_inexact.then_some(types.len())));
        types.extend(is_inexact.then(|| input.ty()));
    }
    if types.len() >= MOST_OUTPUTS {
        return Err(format!("a backward function can give at most {} gradients", MOST_OUTPUTS - 1));
    }
    // The host cannot clear a gradient on a device, so there each starts as zeros.
    let first_zeros = inputs.len();
    inputs.extend(
        types.iter().filter(|_| site.is_on_device).map(|ty| s.builder.full(ty.dtype, &ty.shape, 0)),
    );
    orders.extend(inputs[count..].iter().map(|own| Vec::from_iter(0..own.rank())));
    let outputs = Vec::from_iter(site.gradients.iter().map(|&(_, output)| output));
    let node = ExternalCall {
        kernel: BACKWARD,
        device: call.device.clone().filter(|_| site.is_on_device),
        attributes: Arc::new(Backward { site, save: save.cloned(), backward: backward.clone() }),
        orders,
        written: (first_zeros..inputs.len()).collect(),
        has_effect: false,
        ..call.clone()
    };
    let gradients = s.builder.node(Op::External(node.into()), &inputs, types);
    Ok((0..s.inputs.len()).map(|position| Some(gradients[(*outputs.get(position)?)?])).collect())
}

struct Backward {
    site: Site,
    save: Option<Function>,
    backward: Function,
}

impl Kernel for Backward {
    fn run(&self, arguments: &Arguments<'_>) -> std::result::Result<(), KernelError> {
        let call = Call::new(&self.site, *arguments.binding(), Some(arguments), Role::Save);
        self.save
            .iter()
            .try_for_each(|save| save.call("save-for-backward function", &call, || Ok(())))?;
        call.role.set(Role::Backward);
        Ok(self.backward.call("backward function", &call, || call.check_settled())?)
    }
}

impl<'a> Call<'a> {
    pub fn keep(&self, saved: Box<dyn Any>) -> Result<()> {
        self.require(Role::Save, "keep a value")?;
        self.notes().saved = Some(saved);
        Ok(())
    }

    /// What save-for-backward kept. It can be had once.
    pub fn kept(&self) -> Option<Box<dyn Any>> {
        self.notes().saved.take()
    }

    pub fn cotangent(&self, index: usize) -> Result<Value<'a>> {
        self.require(Role::Backward, "read a cotangent")?;
        self.outcome(index)?;
        Ok(self.site.cotangents[index]
            .map_or(Value::None, |place| Value::Tensor(self.operand(place))))
    }

    /// The position among the tensors of an argument, or of an item of one. `None` if it is absent.
    fn tensor_at(&self, position: usize, index: usize) -> Result<Option<usize>> {
        self.require(Role::Backward, "deal with gradients")?;
        self.argument(position)?;
        let name = || self.site.describe(position);
        let template = match &self.site.arguments[position] {
            Template::List(items) => items.get(index),
            single => Some(single).filter(|_| index == 0),
        };
        match template.ok_or_else(|| format!("{} has no item {index}", name()))? {
            _ if *self.site.schema.arguments()[position].ty.base() != BaseType::Tensor => {
                Err(format!("{} is no tensor, so it has no gradient", name()))
            }
            &Template::Tensor(tensor) if tensor < self.site.gradients.len() => Ok(Some(tensor)),
            _ => Ok(None),
        }
    }

    pub fn argument_dtype(&self, position: usize, index: usize) -> Option<DType> {
        Some(self.operand(self.site.places[self.tensor_at(position, index).ok()??]).shape.dtype)
    }

    pub fn needs_gradient(&self, position: usize, index: usize) -> Result<bool> {
        Ok(self.tensor_at(position, index)?.is_some_and(|tensor| self.site.gradients[tensor].0))
    }

    fn settle_gradient(&self, position: usize, tensor: usize) -> Result<Option<Operand<'a>>> {
        let settled = &mut self.notes().settled;
        if settled.contains(&tensor) {
            return Err(format!("{} is given two gradients", self.site.describe(position)));
        }
        settled.push(tensor);
        Ok(self.site.gradients[tensor].1.map(|output| self.operand(Place::Output(output))))
    }

    /// The place of a gradient, which the function goes on to fill.
    pub fn gradient(&self, position: usize, index: usize) -> Result<Operand<'a>> {
        let refuse =
            |fault| format!("{} {fault}, so it has no gradient", self.site.describe(position));
        let tensor = self.tensor_at(position, index)?.ok_or_else(|| refuse("is none"))?;
        self.settle_gradient(position, tensor)?.ok_or_else(|| refuse("has no floats"))
    }

    /// The row-major bytes for a gradient that the function has computed with this type.
    pub fn typed_gradient(
        &self,
        position: usize,
        index: usize,
        dtype: DType,
        shape: &[usize],
    ) -> Result<&'a mut [u8]> {
        let operand = self.gradient(position, index)?;
        let (own_dtype, own_shape) = (operand.shape.dtype, operand.shape.sizes);
        if (own_dtype, own_shape) != (dtype, shape) {
            let name = self.site.describe(position);
            return Err(format!(
                "{name} is {own_dtype}{own_shape:?}, but its gradient is {dtype}{shape:?}"
            ));
        }
        self.write(&operand)
    }

    pub fn no_gradient(&self, position: usize, index: usize) -> Result<()> {
        let Some(tensor) = self.tensor_at(position, index)? else { return Ok(()) };
        match self.settle_gradient(position, tensor)? {
            Some(operand) if !self.site.is_on_device => {
                self.write(&operand).map(|bytes| bytes.fill(0))
            }
            _ => Ok(()),
        }
    }

    fn check_settled(&self) -> Result<()> {
        let settled = &self.notes().settled;
        let is_open =
            |tensor: &usize| *tensor < self.site.gradients.len() && !settled.contains(tensor);
        let open = self.site.arguments.iter().position(|own| own.tensors().iter().any(is_open));
        open.map_or(Ok(()), |position| {
            Err(format!("it gave {} neither a gradient nor none", self.site.describe(position)))
        })
    }
}
