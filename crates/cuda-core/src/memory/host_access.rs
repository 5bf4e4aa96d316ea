//! The host's access to the kinds of memory that it can use as a slice.

use std::iter::{self, Once};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

use bytemuck::Pod;

use super::{Buffer, HostAccessible, Placement, Span};
use crate::base::error::Result;
use crate::device::Ability;
use crate::stream::ordering::{Claim, Role, Use};

type Loan<'a> = Option<Claim<'a, Once<Use<'a>>>>;

/// A buffer's elements, lent to the host by [`Buffer::read`].
///
/// While it lives, a graph that writes the buffer refuses to be replayed.
pub struct HostRef<'a, T> {
    elements: NonNull<[T]>,
    _loan: Loan<'a>,
}

/// A buffer's elements, lent to the host by [`Buffer::write`].
///
/// While it lives, a graph that uses the buffer refuses to be replayed.
pub struct HostMut<'a, T>(HostRef<'a, T>, std::marker::PhantomData<&'a mut T>);

// SAFETY: it stands for a shared slice. It is no reference only because its loan can end first.
unsafe impl<T: Send + Sync> Send for HostRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for HostRef<'_, T> {}

impl<T: Pod, M: HostAccessible> Buffer<T, M> {
    /// Waits for the work that writes this buffer, and lends its elements to the host.
    pub fn read(&self) -> Result<HostRef<'_, T>> {
        HostRef::new(self.span, self.view().used())
    }

    /// Waits for all work on this buffer, and lends its elements to the host.
    pub fn write(&mut self) -> Result<HostMut<'_, T>> {
        Ok(HostMut(HostRef::new(self.span, self.view_mut().used())?, std::marker::PhantomData))
    }
}

impl<'a, T> HostRef<'a, T> {
    /// Lends a span of host accessible memory, given the host's use of it.
    pub(super) fn new(span: Span<T>, used: Use<'a>) -> Result<Self> {
        let (mut start, mut loan) = (None, None);
        if span.bytes() > 0 {
            // An import can be managed on a device where any running kernel makes the host fault.
            if used.allocation.placement == Placement::Managed {
                used.allocation.device().require(Ability::ManagedMemory)?;
            }
            loan = Claim::take(Role::Loan, iter::once(used))?;
            used.wait_on_host()?;
            used.allocation.device().check_no_failure()?;
            start = NonNull::new(used.allocation.host_pointer(span.address).cast());
        }
        let start = start.unwrap_or(NonNull::dangling());
        Ok(Self { elements: NonNull::slice_from_raw_parts(start, span.len), _loan: loan })
    }
}

impl<T> Deref for HostRef<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements are aligned, any bytes are a `T`, and the device has finished
        // writing. More writes take a mutable borrow, or are replays, which the loan keeps away.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Deref for HostMut<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for HostMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for reading, and the borrow and the loan keep away readers too.
        unsafe { slice::from_raw_parts_mut(self.0.elements.as_ptr().cast(), self.0.elements.len()) }
    }
}

impl<T: fmt::Debug> fmt::Debug for HostRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for HostMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
