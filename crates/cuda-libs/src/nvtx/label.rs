//! What a mark or range shows besides its name.

use std::fmt::{Display, Write};
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::injection::{self, Attributes, DomainHandle};
use super::{ProcessRange, Range};

/// A name with a colour, a category, a number or a domain, from which to make a mark or a range.
///
/// ```
/// use cuda_libs::nvtx::{Domain, Label};
///
/// static ENGINE: Domain = Domain::new("engine");
///
/// let _decode = Label::new("decode").domain(&ENGINE).color(0x76b900).payload(128_u64).range();
/// ```
#[doc(alias = "nvtxEventAttributes_t")]
#[derive(Clone, Copy, Debug)]
#[must_use = "a label shows nothing until it makes a mark or a range"]
pub struct Label<N> {
    name: N,
    domain: Option<&'static Domain>,
    color: Option<u32>,
    category: u32,
    payload: Option<Payload>,
}

/// A number that a tool shows with a mark or range. It is made from an integer or a float.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Payload {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A float.
    Float(f64),
}

/// A group of marks and ranges that a tool shows and filters apart from the rest.
///
/// A library should have one of its own, in a `static`. Ranges nest only within their domain.
#[doc(alias = "nvtxDomainCreate")]
#[derive(Debug)]
pub struct Domain {
    name: &'static str,
    handle: OnceLock<DomainHandle>,
}

impl Domain {
    /// A domain of this name. The tool hears of it when it is first used.
    pub const fn new(name: &'static str) -> Self {
        Self { name, handle: OnceLock::new() }
    }

    fn handle(&self) -> DomainHandle {
        *self.handle.get_or_init(|| injection::create_domain(&with_nul(&self.name)))
    }
}

impl<N: Display> Label<N> {
    /// A label with only a name, which is formatted only if a tool is attached.
    #[inline]
    pub fn new(name: N) -> Self {
        Self { name, domain: None, color: None, category: 0, payload: None }
    }

    /// Puts it in a domain.
    #[inline]
    pub fn domain(self, domain: &'static Domain) -> Self {
        Self { domain: Some(domain), ..self }
    }

    /// Sets its colour, as `0xRRGGBB`.
    #[inline]
    pub fn color(self, rgb: u32) -> Self {
        Self { color: Some(rgb), ..self }
    }

    /// Sets a number by which a tool groups the labels of a domain. 0 stands for none.
    #[inline]
    pub fn category(self, category: u32) -> Self {
        Self { category, ..self }
    }

    /// Attaches a number, such as a batch's size.
    #[inline]
    pub fn payload(self, payload: impl Into<Payload>) -> Self {
        Self { payload: Some(payload.into()), ..self }
    }

    /// As [`mark`](super::mark).
    #[inline]
    pub fn mark(&self) {
        self.send(injection::mark);
    }

    /// As [`range`](super::range).
    #[inline]
    pub fn range(&self) -> Range {
        let domain = self.send(injection::push).map(|(domain, _depth)| domain);
        Range { domain, on_one_thread: PhantomData }
    }

    /// As [`process_range`](super::process_range).
    #[inline]
    pub fn process_range(&self) -> ProcessRange {
        ProcessRange { started: self.send(injection::start) }
    }

    #[inline(always)]
    fn send<R>(&self, call: fn(DomainHandle, &Attributes<'_>) -> R) -> Option<(DomainHandle, R)> {
        let Self { ref name, domain, color, category, payload } = *self;
        injection::is_attached()
            .then(|| Label::<&dyn Display> { name, domain, color, category, payload }.deliver(call))
    }
}

impl Label<&dyn Display> {
    #[cold]
    fn deliver<R>(self, call: fn(DomainHandle, &Attributes<'_>) -> R) -> (DomainHandle, R) {
        let domain = self.domain.map_or(DomainHandle::DEFAULT, Domain::handle);
        let name = with_nul(self.name);
        (domain, call(domain, &Attributes::new(&name, self.color, self.category, self.payload)))
    }
}

/// A name as C takes it. A NUL within would cut it short, so U+FFFD stands for that.
fn with_nul(name: &dyn Display) -> std::ffi::CString {
    let mut text = String::new();
    // If the name's own `fmt` fails, what it wrote by then is the name.
    let _ = write!(text, "{name}");
    std::ffi::CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

macro_rules! payloads {
    ($($variant:ident: $($number:ty),*;)*) => {$($(
        impl From<$number> for Payload {
            #[inline]
            fn from(number: $number) -> Self {
                Self::$variant(number as _)
            }
        }
    )*)*};
}

payloads! {
    Unsigned: u32, u64, usize;
    Signed: i32, i64, isize;
    Float: f32, f64;
}
