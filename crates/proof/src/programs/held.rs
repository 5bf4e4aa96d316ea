//! A buffer of any kind, beside its model.

use std::ops::{Deref, DerefMut};

use cuda_core::{
    Ability, Buffer, GrowableBuffer, ManagedBuffer, PinnedBuffer, RegisteredMemory, Result, Stream,
    View, ViewMut,
};

use super::grammar::Kind;
use super::model::Cells;
use crate::Card;

pub enum Memory {
    Device(Buffer<u32>),
    Growable(GrowableBuffer<u32>),
    Pinned(PinnedBuffer<u32>),
    Registered(Buffer<u32, RegisteredMemory<Pages>>),
    Managed(ManagedBuffer<u32>),
}

/// Which devices can use a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    All,
    /// It is this one's own memory, which another can copy from and to.
    Own(usize),
    Only(usize),
}

impl Reach {
    pub fn includes(self, device: usize) -> bool {
        [Self::All, Self::Own(device), Self::Only(device)].contains(&self)
    }
}

pub struct Held {
    /// It comes first, so that the fake hears of the drop before the memory can be used again.
    pub cells: Cells,
    pub memory: Memory,
    pub reach: Reach,
}

impl Memory {
    /// Where there is no such pool, it is plain memory of the same kind.
    pub fn new(kind: Kind, card: &Card, stream: &Stream, len: usize) -> Result<(Self, Reach)> {
        let device = card.device.ordinal();
        Ok(match (kind, &card.pool, &card.managed) {
            (Kind::DevicePool, Some(pool), ..) => {
                let reach = if card.is_pool_open { Reach::All } else { Reach::Own(device) };
                (Self::Device(pool.alloc(stream, len)?), reach)
            }
            (Kind::PinnedPool, ..) => {
                (Self::Pinned(card.pinned.alloc(stream, len)?), Reach::Only(device))
            }
            (Kind::ManagedPool, .., Some(pool)) => {
                (Self::Managed(pool.alloc(stream, len)?), Reach::All)
            }
            (Kind::Growable, ..) if card.device.supports(Ability::GrowableBuffers).is_ok() => {
                let mut buffer = stream.alloc_growable(len)?;
                buffer.grow(len)?;
                (Self::Growable(buffer), Reach::Own(device))
            }
            (Kind::Device | Kind::DevicePool | Kind::Growable, ..) => {
                (Self::Device(stream.alloc(len)?), Reach::Own(device))
            }
            (Kind::Pinned, ..) => (Self::Pinned(stream.alloc_pinned(len)?), Reach::All),
            (Kind::Managed | Kind::ManagedPool, ..) => {
                (Self::Managed(stream.alloc_managed(len)?), Reach::All)
            }
            (Kind::Registered, ..) => {
                (Self::Registered(stream.register(Pages::new(len))?), Reach::All)
            }
        })
    }

    pub fn view(&self) -> View<'_, u32> {
        match self {
            Self::Device(buffer) => buffer.view(),
            Self::Growable(buffer) => buffer.view(),
            Self::Pinned(buffer) => buffer.view(),
            Self::Registered(buffer) => buffer.view(),
            Self::Managed(buffer) => buffer.view(),
        }
    }

    pub fn view_mut(&mut self) -> ViewMut<'_, u32> {
        match self {
            Self::Device(buffer) => buffer.view_mut(),
            Self::Growable(buffer) => buffer.view_mut(),
            Self::Pinned(buffer) => buffer.view_mut(),
            Self::Registered(buffer) => buffer.view_mut(),
            Self::Managed(buffer) => buffer.view_mut(),
        }
    }

    pub fn on_host(&self) -> Option<Result<cuda_core::HostRef<'_, u32>>> {
        match self {
            Self::Device(_) | Self::Growable(_) => None,
            Self::Pinned(buffer) => Some(buffer.read()),
            Self::Registered(buffer) => Some(buffer.read()),
            Self::Managed(buffer) => Some(buffer.read()),
        }
    }

    pub fn on_host_mut(&mut self) -> Option<Result<cuda_core::HostMut<'_, u32>>> {
        match self {
            Self::Device(_) | Self::Growable(_) => None,
            Self::Pinned(buffer) => Some(buffer.write()),
            Self::Registered(buffer) => Some(buffer.write()),
            Self::Managed(buffer) => Some(buffer.write()),
        }
    }
}

/// Words that share no page with anything else, since a page can be registered only once.
pub struct Pages(Vec<u32>);

const PAGE: usize = 4096 / size_of::<u32>();

impl Pages {
    fn new(len: usize) -> Self {
        Self(vec![0; len + 2 * PAGE])
    }
}

impl Deref for Pages {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0[PAGE..self.0.len() - PAGE]
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u32] {
        let end = self.0.len() - PAGE;
        &mut self.0[PAGE..end]
    }
}
