//! One caller's memory, and how a call's arguments and results get there.

use std::sync::Arc;
use std::time::Duration;

use rushlight_backend::{Arena, Frame, KernelError, Place, Remote};
use rushlight_ir::{AlignedBytes, DType, Number, Origin, Parameter, ParameterKind, Size, layout};

use crate::Stops;
use crate::bind::Bound;
use crate::parameters::Parameters;
use crate::program::{Preset, Program};
use crate::remote::{Devices, RemoteWriteBack};

pub struct Machine {
    pub(crate) program: Arc<Program>,
    pub(crate) arena: Arena,
    pub(crate) bound: Bound,
    /// The sizes and scalars that the caller gave.
    numbers: Vec<Number>,
    is_given: Vec<bool>,
    /// The time that each step has taken, while profiling.
    pub(crate) times: Option<Vec<(Duration, usize)>>,
    pub(crate) bytes_copied: usize,
    pub stops: Stops,
    pub(crate) devices: Devices,
}

/// Why a run stopped.
#[derive(Debug)]
pub enum Fault {
    /// An argument is not what the model takes.
    Input(String),
    /// A check or an operator refused its data.
    Model {
        message: String,
        origin: Origin,
    },
    Memory(String),
    /// By one of the machine's [`Stops`].
    Stopped(String),
}

impl Fault {
    pub(crate) fn memory(error: KernelError) -> Fault {
        Fault::Memory(error.0)
    }

    /// A device reports late, so the message holds any origin.
    pub(crate) fn of_device(message: String) -> Fault {
        Fault::Model { message, origin: Origin::default() }
    }
}

/// An argument. A tensor's bytes start at its first element, and hold all that its strides reach.
pub enum Given<'a, 's> {
    Tensor {
        dtype: DType,
        shape: &'s [usize],
        strides: &'s [usize],
        data: Data<'a>,
    },
    /// As `Tensor`, on a device.
    Remote {
        dtype: DType,
        shape: &'s [usize],
        strides: &'s [usize],
        bytes: Remote<'a>,
    },
    Scalar(Number),
}

pub enum Data<'a> {
    Shared(&'a [u8]),
    Exclusive(&'a mut [u8]),
}

impl Data<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Data::Shared(bytes) => bytes,
            Data::Exclusive(bytes) => bytes,
        }
    }
}

/// A row-major tensor that owns its memory.
#[derive(Clone)]
pub struct Owned {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: AlignedBytes,
}

/// A call whose arguments are being given.
pub struct Run<'a> {
    pub(crate) program: &'a Program,
    pub(crate) frame: Frame<'a>,
    pub(crate) bound: &'a mut Bound,
    numbers: &'a mut [Number],
    is_given: &'a mut [bool],
    pub(crate) times: Option<&'a mut [(Duration, usize)]>,
    pub(crate) bytes_copied: &'a mut usize,
    pub(crate) stops: &'a mut Stops,
    write_backs: Vec<WriteBack<'a>>,
    pub(crate) devices: &'a mut Devices,
    pub(crate) remote_write_backs: Vec<RemoteWriteBack<'a>>,
}

/// A strided input that the model writes to: its region, its sizes and strides, and its memory.
type WriteBack<'a> = (usize, [Vec<usize>; 2], &'a mut [u8]);

impl Machine {
    pub fn new(program: Arc<Program>) -> Machine {
        let (mut arena, devices) = (Arena::new(program.region_count), Devices::new(&program));
        for (region, contents) in program.preset_regions.iter().cloned() {
            match contents {
                Preset::Constant(storage) => arena.set_constant(region, storage),
                Preset::RemoteConstant(allocation) => arena.set_remote_constant(region, allocation),
                Preset::RemotePool(backend) => {
                    arena.set_memory(region, devices.queue(backend).clone())
                }
            }
        }
        Machine {
            arena,
            bound: Bound::new(&program),
            numbers: vec![Number::Int(0); program.parameters.number_count()],
            is_given: vec![false; program.parameters.list.len()],
            times: None,
            bytes_copied: 0,
            stops: Stops::default(),
            devices,
            program,
        }
    }

    pub fn seed(&mut self, seed: u64) {
        self.arena.seed(seed);
    }

    /// The most memory that a run may take on the host, its results included.
    pub fn set_limit(&mut self, bytes: usize) {
        self.arena.set_limit(bytes);
    }

    #[inline]
    pub fn start(&mut self) -> Run<'_> {
        self.is_given.fill(false);
        self.bytes_copied = 0;
        Run {
            program: &self.program,
            frame: self.arena.enter(),
            bound: &mut self.bound,
            numbers: &mut self.numbers,
            is_given: &mut self.is_given,
            times: self.times.as_deref_mut(),
            bytes_copied: &mut self.bytes_copied,
            stops: &mut self.stops,
            write_backs: Vec::new(),
            devices: &mut self.devices,
            remote_write_backs: Vec::new(),
        }
    }
}

impl<'a> Run<'a> {
    /// Gives the parameter at a position its argument.
    #[inline]
    pub fn give(&mut self, position: usize, given: Given<'a, '_>) -> Result<(), Fault> {
        let parameters = &self.program.parameters;
        let Some(Parameter { name, kind }) = parameters.list.get(position) else {
            return Err(Fault::Input(format!(
                "there are more inputs than the {} that the model takes",
                parameters.list.len()
            )));
        };
        let refuse = |fault: String| Err(Fault::Input(format!("the input `{name}` {fault}")));
        if std::mem::replace(&mut self.is_given[position], true) {
            return refuse("is given twice".into());
        }
        let numbers = &mut self.numbers[parameters.first_numbers[position]..];
        match (kind, given) {
            (ParameterKind::Fixed(text), _) => {
                refuse(format!("was fixed to {text} at export, and must be left out"))
            }
            (ParameterKind::Scalar(_), Given::Scalar(value)) => {
                numbers[0] = value;
                Ok(())
            }
            (ParameterKind::Scalar(_), Given::Tensor { dtype, shape: [], data, .. })
                if dtype == dtype.category().widest() =>
            {
                numbers[0] = Number::read(dtype.category(), data.bytes());
                Ok(())
            }
            (ParameterKind::Scalar(value), Given::Tensor { dtype, shape: [], .. }) => {
                refuse(format!(
                    "is {dtype}, but it must be a scalar of type {}",
                    value.category().widest()
                ))
            }
            (ParameterKind::Scalar(_), Given::Remote { .. }) => {
                refuse("is a tensor on a GPU, but it must be a scalar".into())
            }
            (ParameterKind::Scalar(_), Given::Tensor { shape, .. }) => {
                refuse(format!("has the shape {shape:?}, but it must be a scalar"))
            }
            (&ParameterKind::Tensor(input), Given::Scalar(value)) => refuse(format!(
                "is the scalar {value}, but it must be a tensor of type {}",
                parameters.types[input]
            )),
            (&ParameterKind::Tensor(input), Given::Tensor { dtype, shape, strides, data }) => {
                let is_writable = matches!(data, Data::Exclusive(_));
                admit(parameters, input, (dtype, shape), is_writable, numbers).or_else(refuse)?;
                self.lend(input, dtype, [shape, strides], data)
            }
            (&ParameterKind::Tensor(input), Given::Remote { dtype, shape, strides, bytes }) => {
                admit(parameters, input, (dtype, shape), bytes.is_writable(), numbers)
                    .or_else(refuse)?;
                if !self.program.device().is_some_and(|memory| bytes.is_in(&**memory)) {
                    return refuse("is on a GPU that the model was not loaded for".into());
                }
                self.lend_remote(input, dtype, [shape, strides], bytes)
            }
        }
    }

    /// Lends the row-major contents of the graph input at `position`, which is state.
    #[inline]
    pub fn give_state(&mut self, position: usize, bytes: &'a mut [u8]) {
        self.frame.lend_mut(position, bytes);
    }

    #[inline]
    fn lend(
        &mut self,
        region: usize,
        dtype: DType,
        [shape, strides]: [&[usize]; 2],
        data: Data<'a>,
    ) -> Result<(), Fault> {
        let length = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
        if layout::is_contiguous(shape, strides) {
            match data {
                Data::Shared(bytes) => self.frame.lend(region, &bytes[..length]),
                Data::Exclusive(bytes) => self.frame.lend_mut(region, &mut bytes[..length]),
            }
            return Ok(());
        }
        self.frame.resize(region, length).map_err(Fault::memory)?;
        layout::gather(
            data.bytes(),
            dtype.size(),
            shape,
            strides,
            self.frame.bytes_mut(Place::whole(region)),
        );
        if let (Data::Exclusive(bytes), true) = (data, self.program.parameters.written[region]) {
            self.write_backs.push((region, [shape.to_vec(), strides.to_vec()], bytes));
        }
        Ok(())
    }

    /// Runs the program, computing each result in the memory of the tensor that `owned` finds in
    /// `results`. After a fault those tensors are empty.
    #[inline]
    pub fn finish<T>(
        mut self,
        results: &mut [T],
        owned: impl Fn(&mut T) -> &mut Owned,
    ) -> Result<(), Fault> {
        let (program, first_region) = (self.program, self.program.parameters.input_count());
        assert_eq!(results.len(), program.results.len(), "one tensor is needed for each result");
        for (region, result) in (first_region..).zip(&mut *results) {
            self.frame.swap(region, &mut owned(result).bytes);
        }
        let outcome = match self.bind_parameters() {
            Ok(()) if self.devices.is_any() => self.execute_with_devices(),
            bound => bound.and_then(|()| self.execute()),
        };
        for ((region, result), ty) in (first_region..).zip(results).zip(&program.results) {
            let result = owned(result);
            self.frame.swap(region, &mut result.bytes);
            result.dtype = ty.dtype;
            result.shape.clear();
            if outcome.is_ok() {
                result.shape.extend(ty.shape.iter().map(|size| self.size(size) as usize));
            } else {
                result.shape.push(0);
                result.bytes.resize_for_overwrite(0);
            }
        }
        for (region, [shape, strides], bytes) in self.write_backs {
            let width = program.parameters.types[region].dtype.size();
            layout::scatter(self.frame.bytes(Place::whole(region)), width, &shape, &strides, bytes);
        }
        outcome
    }

    pub(crate) fn size(&self, size: &Size) -> i64 {
        size.evaluate(&self.bound.symbols[..])
            .expect("a result's sizes were evaluated when it was computed")
    }

    #[inline]
    fn bind_parameters(&mut self) -> Result<(), Fault> {
        let parameters = &self.program.parameters;
        for (position, parameter) in
            parameters.list.iter().enumerate().filter(|&(position, _)| !self.is_given[position])
        {
            let expected = match &parameter.kind {
                ParameterKind::Fixed(_) => continue,
                ParameterKind::Tensor(input) => {
                    format!("a tensor of type {}", parameters.types[*input])
                }
                ParameterKind::Scalar(value) => match value.known() {
                    Some(fixed) => {
                        self.numbers[parameters.first_numbers[position]] = fixed;
                        continue;
                    }
                    None => format!("a scalar of type {}", value.category().widest()),
                },
            };
            return Err(Fault::Input(format!(
                "the input `{}` is missing: it must be {expected}",
                parameter.name
            )));
        }
        parameters.bind(self.numbers, &mut self.bound.symbols).map_err(Fault::Input)
    }
}

/// Checks a tensor against the graph input at `input`, and notes its sizes. An error completes a
/// sentence that starts with its name.
#[inline]
fn admit(
    parameters: &Parameters,
    input: usize,
    (dtype, shape): (DType, &[usize]),
    is_writable: bool,
    numbers: &mut [Number],
) -> Result<(), String> {
    let ty = &parameters.types[input];
    if dtype != ty.dtype {
        return Err(format!("is {dtype}, but it must be {}", ty.dtype));
    }
    if shape.len() != ty.rank() {
        let rank = ty.rank();
        return Err(format!(
            "has the shape {shape:?}, but it must have {rank} axes: {:?}",
            ty.shape
        ));
    }
    if parameters.written[input] && !is_writable {
        return Err("is written to by the model, so it must be passed as mutable".into());
    }
    numbers.iter_mut().zip(shape).for_each(|(number, &size)| *number = Number::Int(size as i64));
    Ok(())
}
