//! Reads a pickle into a table of plain data. Nothing that it names is imported or called.

use rustc_hash::FxHashMap;

use crate::error::{Result, damaged, unsupported};

/// One byte of pickle can make an object, so the count is bounded apart from the size.
const MAX_OBJECTS: usize = 1 << 22;

/// An object's place in the table. Objects refer to each other by place, so cycles and deep
/// nesting cost nothing to build or drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

#[derive(Debug)]
pub(crate) enum Object<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(&'a str),
    /// Bytes and very large integers, whose values nothing here needs.
    Opaque,
    /// A module and a name in it.
    Global(&'a str, &'a str),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    Dict(Vec<(Id, Id)>),
    /// A reference to something outside the pickle: for torch, a storage.
    Persistent(Id),
    /// A call that was not made, and what was then to be put in its result.
    Call {
        callee: Id,
        arguments: Id,
        state: Option<Id>,
        items: Vec<(Id, Id)>,
        appended: Vec<Id>,
    },
}

pub(crate) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    pub(crate) root: Id,
}

impl<'a> Pickle<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        loop {
            match machine.take::<1>()? {
                [b'.'] => return Ok(Self { root: machine.pop()?, objects: machine.objects }),
                [opcode] => machine.step(opcode)?,
            }
            if machine.objects.len().max(machine.stack.len() + machine.marks.len()) > MAX_OBJECTS {
                return Err(unsupported(format!("a pickle holds over {MAX_OBJECTS} objects")));
            }
        }
    }

    pub(crate) fn get(&self, id: Id) -> &Object<'a> {
        &self.objects[id.0 as usize]
    }

    pub(crate) fn sequence(&self, id: Id) -> Option<&[Id]> {
        match self.get(id) {
            Object::Sequence(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of a dict, or of an instance of a dict subclass such as `OrderedDict`.
    pub(crate) fn items(&self, id: Id) -> Option<&[(Id, Id)]> {
        match self.get(id) {
            Object::Dict(items) | Object::Call { items, .. } => Some(items),
            _ => None,
        }
    }

    /// The entries that have string keys.
    pub(crate) fn named_items(&self, id: Id) -> impl Iterator<Item = (&'a str, Id)> {
        self.items(id).unwrap_or_default().iter().filter_map(|&(key, value)| match self.get(key) {
            Object::Str(key) => Some((*key, value)),
            _ => None,
        })
    }

    /// The attributes in an instance's state, which is a dict or a pair of dicts (with slots).
    pub(crate) fn attributes(&self, state: Id) -> impl Iterator<Item = (&'a str, Id)> {
        let dicts = match self.sequence(state) {
            Some(&[dict, slots]) => vec![dict, slots],
            _ => vec![state],
        };
        dicts.into_iter().flat_map(|dict| self.named_items(dict))
    }
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: FxHashMap<u32, Id>,
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            // PROTO, FRAME
            0x80 => drop(self.take::<1>()?),
            0x95 => drop(self.take::<8>()?),
            b'(' => self.marks.push(self.stack.len()),
            // POP, POP_MARK
            b'0' => drop(self.pop()?),
            b'1' => drop(self.pop_to_mark()?),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => {
                let slot = match opcode {
                    0x94 => self.memo.len() as u32,
                    _ => self.unsigned(opcode == b'r')?,
                };
                self.memo.insert(slot, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let slot = self.unsigned(opcode == b'j')?;
                let id = self.memo.get(&slot).ok_or_else(|| bad("reads an unset memo slot"))?;
                self.stack.push(*id);
            }
            b'a' | b'e' | 0x90 | b's' | b'u' | b'b' => self.fill(opcode)?,
            _ => {
                let object = self.make(opcode)?;
                self.stack.push(Id(self.objects.len() as u32));
                self.objects.push(object);
            }
        }
        Ok(())
    }

    fn make(&mut self, opcode: u8) -> Result<Object<'a>> {
        Ok(match opcode {
            b'N' => Object::None,
            0x88 => Object::Bool(true),
            0x89 => Object::Bool(false),
            b'K' => Object::Int(u8::from_le_bytes(self.take()?).into()),
            b'M' => Object::Int(u16::from_le_bytes(self.take()?).into()),
            b'J' => Object::Int(i32::from_le_bytes(self.take()?).into()),
            0x8a | 0x8b => long(self.counted(opcode == 0x8b)?),
            b'G' => Object::Float(f64::from_be_bytes(self.take()?)),
            b'X' | 0x8c => Object::Str(text(self.counted(opcode == b'X')?)?),
            b'B' | b'C' => self.counted(opcode == b'B').map(|_| Object::Opaque)?,
            b'c' => Object::Global(self.line()?, self.line()?),
            // STACK_GLOBAL
            0x93 => match self.pop_array()?.map(|id| &self.objects[id.0 as usize]) {
                [Object::Str(module), Object::Str(name)] => Object::Global(module, name),
                _ => return Err(bad("names a global with something other than strings")),
            },
            b')' | b']' | 0x8f => Object::Sequence(Vec::new()),
            0x85 => Object::Sequence(self.pop_array::<1>()?.into()),
            0x86 => Object::Sequence(self.pop_array::<2>()?.into()),
            0x87 => Object::Sequence(self.pop_array::<3>()?.into()),
            b't' | 0x91 => Object::Sequence(self.pop_to_mark()?),
            b'}' => Object::Dict(Vec::new()),
            b'Q' => Object::Persistent(self.pop()?),
            // REDUCE, NEWOBJ
            b'R' | 0x81 => {
                let [callee, arguments] = self.pop_array()?;
                Object::Call {
                    callee,
                    arguments,
                    state: None,
                    items: Vec::new(),
                    appended: Vec::new(),
                }
            }
            _ => return Err(bad(&format!("uses the opcode {opcode:#04x}, which torch does not"))),
        })
    }

    /// Handles the opcodes that add to the object under their operands.
    fn fill(&mut self, opcode: u8) -> Result<()> {
        let operands = match opcode {
            b'a' | b'b' => self.pop_array::<1>()?.into(),
            b's' => self.pop_array::<2>()?.into(),
            _ => self.pop_to_mark()?,
        };
        let target = self.top()?;
        match (opcode, &mut self.objects[target.0 as usize]) {
            // APPEND, APPENDS, ADDITEMS
            (
                b'a' | b'e' | 0x90,
                Object::Sequence(items) | Object::Call { appended: items, .. },
            ) => items.extend(operands),
            // SETITEM, SETITEMS
            (b's' | b'u', Object::Dict(items) | Object::Call { items, .. }) => {
                items.extend(operands.chunks_exact(2).map(|pair| (pair[0], pair[1])));
            }
            // BUILD
            (b'b', Object::Call { state, .. }) => *state = operands.first().copied(),
            _ => return Err(bad("adds to an object that holds nothing")),
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| bad("ends too soon"))
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(N)?);
        Ok(array)
    }

    /// A number of four bytes if `wide`, else of one.
    fn unsigned(&mut self, wide: bool) -> Result<u32> {
        Ok(if wide { u32::from_le_bytes(self.take()?) } else { self.take::<1>()?[0].into() })
    }

    fn counted(&mut self, wide: bool) -> Result<&'a [u8]> {
        let count = self.unsigned(wide)?;
        self.bytes(count as usize)
    }

    fn line(&mut self) -> Result<&'a str> {
        let end = self.rest.iter().position(|&byte| byte == b'\n').unwrap_or(self.rest.len());
        text(&self.bytes(end + 1)?[..end])
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(|| bad("reads an empty stack"))
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(|| bad("reads an empty stack"))
    }

    fn pop_array<const N: usize>(&mut self) -> Result<[Id; N]> {
        let mut ids = [Id(0); N];
        for id in ids.iter_mut().rev() {
            *id = self.pop()?;
        }
        Ok(ids)
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        let mark = self.marks.pop().filter(|&mark| mark <= self.stack.len());
        Ok(self.stack.split_off(mark.ok_or_else(|| bad("lacks a mark"))?))
    }
}

fn bad(fault: &str) -> crate::ReadError {
    damaged(format!("a pickle {fault}"))
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| bad("holds text that is not UTF-8"))
}

/// A little-endian two's complement integer of any length.
fn long<'a>(bytes: &[u8]) -> Object<'a> {
    if bytes.len() > 8 {
        return Object::Opaque;
    }
    let negative = bytes.last().is_some_and(|last| last & 0x80 != 0);
    let mut extended = [if negative { 0xff } else { 0 }; 8];
    extended[..bytes.len()].copy_from_slice(bytes);
    Object::Int(i64::from_le_bytes(extended))
}
