//! The one halo exchange behind `HaloFields` and `HaloPlan`, on fields whose type is erased.

use std::fmt;

use super::face::{self, Face};
use super::options::Halo;
use crate::extend::{
    Byte, ChannelSpec, Channels, Element, Elements, ElementsMut, Inputs, Kernel, PIECE, Part,
    Phase, Scratch, Signature, error, pieces, require, site,
};
use crate::extensions::grid::Grid;
use crate::{Comm, Result};

pub(super) struct HaloExchange {
    comm: Comm,
    element: Element,
    layout: FieldLayout,
    forward: Channels,
    /// For `accumulate`, from its first call on.
    reverse: Option<Channels>,
}

struct FieldLayout {
    shape: Vec<usize>,
    fields: usize,
    /// By channel.
    faces: Vec<Face>,
}

impl FieldLayout {
    fn check<'a>(&self, mut fields: impl ExactSizeIterator<Item = &'a Elements<'a>>) -> Result<()> {
        require!(
            fields.len() == self.fields,
            "there are {} fields, but the plan is for {}",
            fields.len(),
            self.fields
        )?;
        fields.try_for_each(|field| field.check_shape("array", "the plan is for", &self.shape))
    }
}

/// Packs the `cells` of one field after the other.
fn pack<'a>(cells: &Part, fields: impl Iterator<Item = &'a Elements<'a>>, packed: &mut [Byte]) {
    for (field, room) in fields.zip(packed.chunks_mut(cells.strided.len())) {
        field.pack(Some(cells), 0, room);
    }
}

fn unpack(cells: &Part, fields: &mut [ElementsMut<'_>], packed: &mut [Byte]) -> Result<()> {
    let mut pairs = fields.iter_mut().zip(packed.chunks_mut(cells.strided.len()));
    pairs.try_for_each(|(field, values)| field.unpack(Some(cells), 0, values))
}

/// Combines `packed` into the `cells`. It goes piece by piece, so that a face of any size needs little memory.
fn fold(
    cells: &Part,
    fields: &mut [ElementsMut<'_>],
    packed: &mut [Byte],
    kernel: &dyn Kernel,
) -> Result<()> {
    for (field, values) in fields.iter_mut().zip(packed.chunks_mut(cells.strided.len())) {
        let step = field.element().fitting(PIECE) * field.element().size();
        for piece in pieces(values.len(), step) {
            let (first, arrived) = (piece.start, &mut values[piece]);
            let mut own = Scratch::new(arrived.len());
            field.pack(Some(cells), first, &mut own);
            kernel.combine(arrived, Inputs::Left(&own));
            field.unpack(Some(cells), first, arrived)?;
        }
    }
    Ok(())
}

fn readable<'a>(fields: &'a [ElementsMut<'_>]) -> impl ExactSizeIterator<Item = &'a Elements<'a>> {
    fields.iter().map(|field| &**field)
}

impl HaloExchange {
    pub(super) fn new<const N: usize>(
        signature: Signature<'_>,
        grid: &Grid<N>,
        element: Element,
        shape: &[usize],
        fields: usize,
        halo: Halo<N>,
    ) -> Result<Self> {
        const { assert!(N <= 3, "a halo needs a grid of 1 to 3 axes") };
        let comm = grid.comm();
        comm.collective(signature.ragged(element, 0), |call| {
            let bytes = shape
                .iter()
                .chain([&fields])
                .fold(element.size().max(1), |all, &len| all.saturating_mul(len.max(1)));
            require!(bytes <= isize::MAX as usize, "{fields} fields of {shape:?} are too large")?;
            let (&cells, cell) = shape.split_first_chunk().ok_or_else(|| {
                error!(Argument, "the shape {shape:?} has fewer axes than the grid's {N}")
            })?;
            let components: usize = cell.iter().product();
            call.same_on_all(format_args!(
                "{fields} fields of {components} components with {halo} on a grid of {:?}",
                grid.shape()
            ))?;
            face::check_shapes(call, grid, cells, halo)?;
            let faces = face::faces(grid, shape, element.size(), fields, halo);
            let forward = Channels::open(
                call,
                element,
                faces.iter().map(|face| face.channel.clone()).collect(),
            )?;
            let layout = FieldLayout { shape: shape.into(), fields, faces };
            Ok(Self { comm: comm.clone(), element, layout, forward, reverse: None })
        })
    }

    #[track_caller]
    pub(super) fn start(&mut self, fields: &[Elements<'_>]) -> Result<()> {
        let layout = &self.layout;
        self.forward.step(site!("halo start"), Phase::Start, |channels, call| {
            layout.check(fields.iter())?;
            channels.start(call, |at, packed| pack(&layout.faces[at].edge, fields.iter(), packed));
            Ok(())
        })
    }

    #[track_caller]
    pub(super) fn finish(&mut self, fields: &mut [ElementsMut<'_>]) -> Result<()> {
        let layout = &self.layout;
        self.forward.step(site!("halo finish"), Phase::Finish, |channels, call| {
            layout.check(readable(fields))?;
            channels.finish(call, |at, packed| unpack(&layout.faces[at].ghost, fields, packed))
        })
    }

    #[track_caller]
    pub(super) fn exchange(&mut self, fields: &mut [ElementsMut<'_>]) -> Result<()> {
        let layout = &self.layout;
        self.forward.step(site!("halo exchange"), Phase::Both, |channels, call| {
            layout.check(readable(fields))?;
            if let [only] = fields
                && let Some(all) = only.as_plain_bytes()
            {
                channels.start_in_place(call, None, all, |at, all, packed| {
                    layout.faces[at].edge.strided.pack(all, 0, packed)
                });
            } else {
                channels.start(call, |at, packed| {
                    pack(&layout.faces[at].edge, readable(fields), packed)
                });
            }
            channels.finish(call, |at, packed| unpack(&layout.faces[at].ghost, fields, packed))
        })
    }

    #[track_caller]
    pub(super) fn accumulate(
        &mut self,
        fields: &mut [ElementsMut<'_>],
        kernel: &dyn Kernel,
    ) -> Result<()> {
        let site = site!("halo accumulate");
        let layout = &self.layout;
        let reverse = match &mut self.reverse {
            Some(reverse) => reverse,
            none => none.insert(self.comm.collective(
                Signature::new(site).with(self.forward.id()),
                |call| {
                    layout.check(readable(fields))?;
                    let buffered = |face: &Face| ChannelSpec {
                        sent_span: None,
                        filled_span: None,
                        ..face.channel
                    };
                    Channels::open(call, self.element, layout.faces.iter().map(buffered).collect())
                },
            )?),
        };
        reverse.step(site, Phase::Both, |channels, call| {
            layout.check(readable(fields))?;
            channels
                .start(call, |at, packed| pack(&layout.faces[at].ghost, readable(fields), packed));
            channels.finish(call, |at, packed| fold(&layout.faces[at].edge, fields, packed, kernel))
        })
    }

    pub(super) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("shape", &self.layout.shape)
            .field("fields", &self.layout.fields)
            .finish_non_exhaustive()
    }
}
