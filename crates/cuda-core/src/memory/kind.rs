//! The kinds of memory, as types that say what else a [`Buffer`](crate::Buffer) can do.

use std::marker::PhantomData;

/// A device's own memory.
#[derive(Debug)]
pub enum DeviceMemory {}

/// Host memory that devices can use directly; see [`PinnedBuffer`](crate::PinnedBuffer).
#[derive(Debug)]
pub enum PinnedMemory {}

/// Memory that moves to whoever uses it; see [`ManagedBuffer`](crate::ManagedBuffer).
#[derive(Debug)]
pub enum ManagedMemory {}

/// Device memory that grows in place; see [`GrowableBuffer`](crate::GrowableBuffer).
#[derive(Debug)]
pub enum GrowableMemory {}

/// Device memory for other processes too; see [`Stream::alloc_shareable`](crate::Stream::alloc_shareable).
#[derive(Debug)]
pub enum ShareableMemory {}

/// The memory of an `O`, pinned where it is; see [`Stream::register`](crate::Stream::register).
#[derive(Debug)]
pub struct RegisteredMemory<O>(PhantomData<O>);

/// The kinds of memory that the host can use as a slice.
pub trait HostAccessible: Sealed {}

pub trait Sealed {}

impl Sealed for PinnedMemory {}
impl HostAccessible for PinnedMemory {}
impl Sealed for ManagedMemory {}
impl HostAccessible for ManagedMemory {}
impl<O> Sealed for RegisteredMemory<O> {}
impl<O> HostAccessible for RegisteredMemory<O> {}
