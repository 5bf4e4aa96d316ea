//! The devices, kernels and pools that outlive any one program.

use std::time::Duration;

use cuda_core::{
    Ability, Device, Graph, Image, Kernel, LaunchConfig, ManagedMemory, PinnedMemory, Pool,
    PoolOptions, PoolStatistics, Result, Stream, View, ViewMut,
};
use fake_driver::Fake;

use crate::programs::leaks;

/// The kernel `mix`, and the variable `table`.
pub const PTX: &str = include_str!("kernels.ptx");

/// More memory than any program needs.
const AMPLE_BYTES: usize = 1 << 30;

/// Up to two devices, real or fake.
#[derive(Debug)]
pub struct Machine {
    pub(crate) cards: Vec<Card>,
    pub(crate) fake: Option<Fake>,
    /// Whether no stream has had work yet.
    pub(crate) is_fresh: bool,
    /// Whether programs can run a device out of memory.
    pub(crate) is_small: bool,
    /// Whether no program can take a pool past its threshold, where busy memory is used again.
    pub(crate) stays_under_thresholds: bool,
    /// What the fake has between programs.
    pub(crate) objects: leaks::Counts,
}

/// A device, its kernel, and a pool of each kind that it can have.
#[derive(Debug)]
pub struct Card {
    /// The device itself.
    pub device: Device,
    mix: Kernel,
    pub(crate) pool: Option<Pool>,
    /// Whether the other device can use the buffers of `pool`.
    pub(crate) is_pool_open: bool,
    pub(crate) pinned: Pool<PinnedMemory>,
    pub(crate) managed: Option<Pool<ManagedMemory>>,
}

impl Machine {
    /// The devices of this process, whose driver is real unless a fake is given.
    pub fn new(fake: Option<&Fake>) -> Result<Self> {
        let mut machine = Self::fresh(fake)?;
        for card in &machine.cards {
            // After a second stream's work, ordering is exact. The first await, and the first free
            // in stream order, make streams that the device keeps.
            for stream in [card.device.stream()?, card.device.stream()?] {
                card.stall(&stream, Duration::from_millis(10))?;
                pollster::block_on(stream.record()?.synchronize_async())?;
                stream.alloc::<u8>(1)?;
            }
        }
        machine.is_fresh = false;
        machine.count_objects();
        Ok(machine)
    }

    /// As [`new`](Self::new), for one program whose streams are the first of the process.
    pub fn fresh(fake: Option<&Fake>) -> Result<Self> {
        let mut cards: Vec<_> =
            (0..Device::count()?.min(2)).map(Card::new).collect::<Result<_>>()?;
        if let [first, Card { device, pool: Some(pool), is_pool_open, .. }] = &mut cards[..]
            && first.device.can_access_peer(device)?
        {
            pool.enable_peer_access(&first.device)?;
            *is_pool_open = true;
        }
        let is_small = cards[0].device.total_memory()? < AMPLE_BYTES;
        let threshold = cards[0].device.pool()?.statistics()?.threshold;
        let stays_under_thresholds = threshold == 0 || threshold >= AMPLE_BYTES;
        let (fake, objects) = (fake.cloned(), leaks::Counts::new());
        let mut machine =
            Self { cards, fake, is_fresh: true, is_small, stays_under_thresholds, objects };
        machine.count_objects();
        Ok(machine)
    }

    fn count_objects(&mut self) {
        if let Some(fake) = &self.fake {
            self.objects = leaks::count_after_trim(fake, self).unwrap();
        }
    }

    /// Makes every pool give back what it keeps, and says what each still has.
    pub fn trim(&self) -> Result<Vec<PoolStatistics>> {
        fn trim<M>(pool: &Pool<M>) -> Result<PoolStatistics> {
            pool.trim().and_then(|()| pool.statistics())
        }
        let pools = self.cards.iter().flat_map(|card| {
            let made = card.pool.as_ref().map(trim);
            let own = Some(card.device.pool().and_then(trim));
            [made, Some(trim(&card.pinned)), card.managed.as_ref().map(trim), own]
        });
        pools.flatten().collect()
    }
}

impl Card {
    /// Opens a device.
    pub fn new(ordinal: usize) -> Result<Self> {
        let device = Device::new(ordinal)?;
        let options = PoolOptions::new().threshold(device.pool()?.statistics()?.threshold);
        let has = |ability| device.supports(ability).is_ok();
        let pool = || Pool::new(&device, &options);
        let managed = || Pool::managed(&device, &options);
        Ok(Self {
            mix: Image::from_ptx(PTX)?.load(&device)?.kernel("mix")?,
            pool: has(Ability::DevicePools).then(pool).transpose()?,
            is_pool_open: false,
            pinned: Pool::pinned(&device, &options)?,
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
