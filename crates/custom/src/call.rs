//! One call, as a user's function sees it.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::CStr;

use rushlight_backend::{Arguments, Binding, Shape, Slot};
use rushlight_ir::{DType, Number, layout};

use crate::results::Staged;
use crate::shapes::NewSize;
use crate::{Outcome, Place, Result, Site, Template};

/// Which kind of function has the call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Kernel,
    Abstract,
    Save,
    Backward,
    /// A backend is looking at a call that has no data.
    Description,
}

pub struct Call<'a> {
    pub site: &'a Site,
    pub(crate) binding: Binding<'a>,
    pub(crate) data: Option<&'a Arguments<'a>>,
    pub(crate) role: Cell<Role>,
    /// A bit for each output that has been handed out, and the last for the scratch buffer.
    pub(crate) taken: Cell<u64>,
    /// A bit for each result that has been declared or given.
    pub(crate) delivered: Cell<u64>,
    pub(crate) scratch_bytes: Cell<usize>,
    /// What only the slower kinds of call need.
    pub(crate) notes: OnceCell<Box<RefCell<Notes>>>,
}

#[derive(Default)]
pub(crate) struct Notes {
    pub staged: Vec<Option<Staged>>,
    pub new_sizes: Vec<NewSize>,
    pub saved: Option<Box<dyn Any>>,
    /// The tensor arguments whose gradients are settled.
    pub settled: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    None,
    Tensor(Operand<'a>),
    Number(Number),
    /// A number that is not known yet.
    Unknown,
    Text(&'a CStr),
    DType(DType),
    List(&'a [Template]),
}

/// A tensor without gaps. [`Call::read`] and [`Call::write`] give its bytes.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub shape: Shape<'a>,
    pub place: Place,
}

impl Operand<'_> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.shape.count() * self.shape.dtype.size()
    }
}

/// The operands of a call that has no data.
#[derive(Default)]
pub struct Described {
    slots: [Vec<Slot>; 2],
    words: Vec<usize>,
    /// Empty until they are known.
    pub scalars: Vec<Number>,
}

impl Described {
    /// Adds the next input or output, which is row-major. [`Call::slot`] gives `id` as its buffer.
    pub fn add(&mut self, is_output: bool, id: usize, dtype: DType, sizes: &[usize]) {
        let slot = Slot { buffer: id, dtype, rank: sizes.len(), words: self.words.len() };
        self.slots[usize::from(is_output)].push(slot);
        let is_known = !sizes.contains(&usize::MAX);
        let strides =
            if is_known { layout::contiguous_strides(sizes) } else { vec![0; sizes.len()] };
        self.words.extend([&[0], sizes, &strides].concat());
    }

    pub fn call<'a>(&'a self, site: &'a Site) -> Call<'a> {
        let ([inputs, outputs], words) = (&self.slots, &self.words);
        let binding = Binding { inputs, outputs, scalars: &self.scalars, words };
        Call::new(site, binding, None, Role::Description)
    }
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn new(
        site: &'a Site,
        binding: Binding<'a>,
        data: Option<&'a Arguments<'a>>,
        role: Role,
    ) -> Call<'a> {
        let (taken, delivered, scratch_bytes, notes) = Default::default();
        Call { site, binding, data, role: role.into(), taken, delivered, scratch_bytes, notes }
    }

    /// For a kernel.
    #[inline]
    pub fn running(site: &'a Site, arguments: &'a Arguments<'a>) -> Call<'a> {
        Call::new(site, *arguments.binding(), Some(arguments), Role::Kernel)
    }

    pub(crate) fn notes(&self) -> std::cell::RefMut<'_, Notes> {
        self.notes.get_or_init(Box::default).borrow_mut()
    }

    #[inline]
    pub(crate) fn require(&self, role: Role, what: &str) -> Result<()> {
        let owner = match role {
            _ if self.role.get() == role => return Ok(()),
            Role::Abstract => "an abstract kernel",
            Role::Save => "a save-for-backward function",
            Role::Backward => "a backward function",
            Role::Kernel | Role::Description => "a kernel",
        };
        Err(format!("only {owner} can {what}"))
    }

    pub fn has_data(&self) -> bool {
        self.data.is_some()
    }

    #[inline]
    pub fn position(&self, name: &str) -> Result<usize> {
        let position = self.site.schema.arguments().iter().position(|own| own.name == name);
        position.ok_or_else(|| format!("`{}` has no argument `{name}`", self.site.schema))
    }

    #[inline(always)]
    pub fn argument(&self, position: usize) -> Result<Value<'a>> {
        let template = self.site.arguments.get(position);
        Ok(self.value(template.ok_or_else(|| format!("there is no argument {position}"))?))
    }

    #[inline(always)]
    pub fn value(&self, template: &'a Template) -> Value<'a> {
        match template {
            Template::None => Value::None,
            Template::Tensor(index) => Value::Tensor(self.operand(self.site.places[*index])),
            Template::Fixed(number) => Value::Number(*number),
            Template::Scalar(index) => {
                self.binding.scalars.get(*index).map_or(Value::Unknown, |own| Value::Number(*own))
            }
            Template::Text(text) => Value::Text(text),
            Template::DType(dtype) => Value::DType(*dtype),
            Template::List(items) => Value::List(items),
        }
    }

    /// A result. It has data only in the gradient functions.
    pub fn result(&self, index: usize) -> Result<Value<'a>> {
        Ok(match *self.outcome(index)? {
            Outcome::None => Value::None,
            Outcome::Number(place @ Place::Input(_)) => {
                let operand = self.operand(place);
                Value::Number(Number::read(operand.shape.dtype.category(), self.read(&operand)?))
            }
            Outcome::Tensor(place) | Outcome::Argument(place) => Value::Tensor(self.operand(place)),
            Outcome::Number(_) | Outcome::Late { .. } => Value::Unknown,
        })
    }

    #[inline]
    pub(crate) fn outcome(&self, index: usize) -> Result<&'a Outcome> {
        let results = &self.site.results;
        results.get(index).ok_or_else(|| {
            format!("there is no result {index}: the file records {}", results.len())
        })
    }

    #[inline]
    pub fn slot(&self, place: Place) -> &'a Slot {
        match place {
            Place::Input(index) => &self.binding.inputs[index],
            Place::Output(index) => &self.binding.outputs[index],
        }
    }

    #[inline(always)]
    pub(crate) fn operand(&self, place: Place) -> Operand<'a> {
        let shape = match place {
            Place::Input(index) => self.binding.input(index),
            Place::Output(index) => self.binding.output(index),
        };
        Operand { shape, place }
    }

    #[inline(always)]
    fn on_host(&self) -> Result<&'a Arguments<'a>> {
        match self.data {
            Some(_) if self.site.is_on_device => Err("its tensors are in a device's memory".into()),
            Some(data) => Ok(data),
            None => Err("tensors have no data here".into()),
        }
    }

    /// Where a tensor is, if it is on a device.
    pub fn address(&self, operand: &Operand<'_>) -> Option<usize> {
        self.data?.address(self.slot(operand.place))
    }

    #[inline(always)]
    pub fn read(&self, operand: &Operand<'_>) -> Result<&'a [u8]> {
        match operand.place {
            Place::Input(index) => Ok(&self.on_host()?.input(index).bytes[..operand.bytes()]),
            Place::Output(_) => {
                Err("a tensor that the kernel writes must be taken as mutable".into())
            }
        }
    }

    /// Each written tensor can be had once.
    #[inline(always)]
    pub fn write(&self, operand: &Operand<'_>) -> Result<&'a mut [u8]> {
        let (data, Place::Output(index)) = (self.on_host()?, operand.place) else {
            return Err("a tensor that the schema does not mark with `!` cannot be written".into());
        };
        self.take(index)?;
        Ok(&mut data.output(index).bytes[..operand.bytes()])
    }

    #[inline(always)]
    fn take(&self, bit: usize) -> Result<()> {
        match self.taken.replace(self.taken.get() | 1 << bit) & 1 << bit {
            0 => Ok(()),
            _ => Err("a tensor that is written, or the scratch memory, was asked for twice".into()),
        }
    }

    /// What the abstract kernel reserved. It can be had once.
    #[inline]
    pub fn scratch(&self) -> Result<&'a mut [u8]> {
        let data = self.on_host()?;
        self.take(rushlight_backend::MOST_OUTPUTS - 1)?;
        Ok(data.scratch(0))
    }

    /// The device that its tensors are on, if DLPack has a number for it.
    pub fn location(&self) -> Option<rushlight_backend::Location> {
        self.data?.scratch_memory(0)?.location()
    }

    /// As [`Call::scratch`], on a device.
    pub fn scratch_addresses(&self) -> Option<std::ops::Range<usize>> {
        self.data?.scratch_addresses(0)
    }
}
