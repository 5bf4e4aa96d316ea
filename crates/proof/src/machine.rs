//! The devices, kernels and pools that outlive any one program.

use std::time::Duration;

use cuda_core::{
    Ability, Device, Graph, Image, Kernel, LaunchConfig, ManagedMemory, PinnedMemory, Pool,
    PoolOptions, PoolStatistics, Result, Stream, View, ViewMut,
};
use fake_driver::Fake;

/// The kernel `mix`, and the variable `table`.
pub const PTX: &str = include_str!("kernels.ptx");

/// Up to two devices, real or fake.
#[derive(Debug)]
pub struct Machine {
    pub(crate) cards: Vec<Card>,
    pub(crate) fake: Option<Fake>,
}

/// A device, its kernel, and a pool of each kind that it can have.
#[derive(Debug)]
pub struct Card {
    /// The device itself.
    pub device: Device,
    mix: Kernel,
    pub(crate) pool: Option<Pool>,
    pub(crate) pinned: Option<Pool<PinnedMemory>>,
    pub(crate) managed: Option<Pool<ManagedMemory>>,
}

impl Machine {
    /// The devices of this process, whose driver is real unless a fake is given.
    pub fn new(fake: Option<&Fake>) -> Result<Self> {
        let cards: Vec<_> = (0..Device::count()?.min(2)).map(Card::new).collect::<Result<_>>()?;
        // The first wait makes streams that the device keeps.
        for card in &cards {
            let stream = card.device.stream()?;
            card.stall(&stream, Duration::from_millis(10))?;
            pollster::block_on(stream.record()?.synchronize_async())?;
        }
        Ok(Self { cards, fake: fake.cloned() })
    }

    /// Makes every pool give back what it keeps, and says what each still has.
    pub fn trim(&self) -> Result<Vec<PoolStatistics>> {
        fn trim<M>(pool: &Pool<M>) -> Result<PoolStatistics> {
            pool.trim().and_then(|()| pool.statistics())
        }
        let pools = self.cards.iter().flat_map(|card| {
            let own = card.pool.as_ref().map(|_| card.device.pool().and_then(trim));
            let made = card.pool.as_ref().map(trim);
            [own, made, card.pinned.as_ref().map(trim), card.managed.as_ref().map(trim)]
        });
        pools.flatten().collect()
    }
}

impl Card {
    /// Opens a device.
    pub fn new(ordinal: usize) -> Result<Self> {
        let (device, options) = (Device::new(ordinal)?, PoolOptions::new());
        let has = |ability| device.supports(ability).is_ok();
        let pool = || device.pool().and_then(|_| Pool::new(&device, &options));
        let (pinned, managed) =
            (|| Pool::pinned(&device, &options), || Pool::managed(&device, &options));
        Ok(Self {
            mix: Image::from_ptx(PTX)?.load(&device)?.kernel("mix")?,
            pool: has(Ability::DevicePools).then(pool).transpose()?,
            pinned: has(Ability::PinnedPools).then(pinned).transpose()?,
            managed: has(Ability::ManagedMemory).then(managed).transpose()?,
            device,
        })
    }

    /// After a delay, sets each word of `to` to 31 times itself, plus that of `from` and the salt.
    pub fn mix(
        &self,
        stream: &Stream,
        (from, to): (View<'_, u32>, ViewMut<'_, u32>),
        salt: u32,
        delay: Duration,
    ) -> Result<()> {
        let (len, delay) = (from.len().min(to.len()), delay.as_nanos() as u64);
        // SAFETY: it reads that many bytes of the one, and updates as many of the other.
        unsafe { stream.launch(&self.mix, grid(len), (from, to, 4 * len, salt, delay)) }
    }

    /// The same, as a node.
    pub fn add_mix(
        &self,
        graph: &mut Graph,
        (from, to): (View<'_, u32>, ViewMut<'_, u32>),
        salt: u32,
        delay: Duration,
    ) -> Result<()> {
        let (len, delay) = (from.len().min(to.len()), delay.as_nanos() as u64);
        let args = (from, to, 4 * len, salt, delay);
        // SAFETY: as for a launch.
        unsafe { graph.add_kernel(&[], &self.mix, grid(len), args) }.map(drop)
    }

    /// Delays what is queued next on a stream.
    pub fn stall(&self, stream: &Stream, delay: Duration) -> Result<()> {
        let args = (0_u64, 0_u64, 0_u64, 0_u32, delay.as_nanos() as u64);
        // SAFETY: with no bytes, it follows neither address.
        unsafe { stream.launch(&self.mix, LaunchConfig::new(1, 1), args) }
    }
}

fn grid(len: usize) -> LaunchConfig {
    LaunchConfig::new(len.div_ceil(64).clamp(1, 64) as u32, 64)
}
