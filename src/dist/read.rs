//! Reads a matrix file on rank 0, which passes each batch of entries on to their owners.

use std::{io::Read, mem::take};

use super::{
    DistCsr, Ranks,
    csr::{self, consumed},
    index_map::Partition,
};
use crate::{
    Error, Number, Result,
    host::{TryCollect, TryGrow},
    io::entries::{EntryReader, complete},
    sparse::assemble::Triplets,
};

/// By its row and column.
type Entry<T> = csr::Entry<[u32; 2], T>;

/// The place of an entry that ends each batch: this if more batches follow, or else the line number that [`complete`]
/// needs for its message.
const MORE: u64 = 0;

fn place<T: Number>(entry: &Entry<T>) -> [u64; 2] {
    { entry.place }.map(u64::from)
}

/// Rank 0's part: returns its own entries and that line number. An entry with a mirror image goes to both owners.
fn send_entries<T: Number>(
    partition: &Partition,
    reader: EntryReader<'_>,
    mirrored: bool,
) -> Result<(Vec<Entry<T>>, u64)> {
    let comm = partition.ranks.comm();
    let mut lists = vec![Vec::<Entry<T>>::new(); partition.ranks.size()];
    let send = |lists: &mut [Vec<Entry<T>>], trailer: u64| {
        let trailer = Entry { place: bytemuck::cast(trailer), value: T::default() };
        lists[1..].iter_mut().try_for_each(|list| list.try_push(trailer))?;
        comm.scatter_with(|rank| Ok(if rank == 0 { Vec::new() } else { take(&mut lists[rank]) })).map(drop)
    };
    let mut drain = |batch: &mut Triplets<T>| {
        for (row, column, value) in batch.drain() {
            let entry = Entry { place: [row, column], value };
            let [owner, other] = [row, column].map(|index| partition.locate(index.into()).0);
            lists[owner].try_push(entry)?;
            lists[other].try_extend((mirrored && other != owner).then_some(entry))?;
        }
        send(&mut lists, MORE)
    };
    let read = reader.read(partition.ranks.context().threads(), &mut drain);
    let read = read.and_then(|(mut rest, line)| drain(&mut rest).map(|()| line));
    // After a fault in the file too, so that the others stop waiting.
    send(&mut lists, *read.as_ref().unwrap_or(&u64::MAX))?;
    Ok((lists.swap_remove(0), read?))
}

fn receive_entries<T: Number>(ranks: &Ranks) -> Result<(Vec<Entry<T>>, u64)> {
    let mut entries: Vec<Entry<T>> = Vec::new();
    loop {
        entries.try_extend(ranks.comm().scatter_with(|_| Ok(Vec::new()))?)?;
        if let Some(line) = entries.pop().map(|trailer| bytemuck::cast(trailer.place)).filter(|line| *line != MORE) {
            return Ok((entries, line));
        }
    }
}

impl<T: Number> DistCsr<T> {
    /// Collective. Reads a square matrix from rank 0's `source`, as [`read_matrix`](crate::io::read_matrix) does,
    /// and gives each rank its [share](Ranks::share) of the rows. No rank ever holds the whole matrix.
    pub fn read(ranks: &Ranks, source: Option<impl Read>) -> Result<Self> {
        let open = || {
            let reader = EntryReader::open::<T>(source.ok_or_else(|| Error::invalid("there is no matrix to read"))?)?;
            let (rows, columns, _) = reader.shape();
            if rows != columns {
                return Err(Error::invalid(format!("the matrix is {rows} by {columns}, and must be square")));
            }
            Ok(reader)
        };
        let reader = ranks.agree((ranks.rank() == 0).then(open).transpose())?;
        let shape = ranks.scatter_with(|_| {
            reader.iter().map(EntryReader::shape).map(|(rows, _, mirror)| [rows as i64, mirror.into()]).try_vec()
        })?;
        let own = ranks.share(shape[0][0] as u64);
        let mirror = shape[0][1] as i8;
        let partition = Partition::new(ranks, (own.end - own.start) as usize, 1)?;
        let received =
            reader.map_or_else(|| receive_entries(ranks), |reader| send_entries::<T>(&partition, reader, mirror != 0));
        let (entries, line) = ranks.agree(received)?;

        // Rows are numbered as columns are, so that this rank's part is square and can be mirrored.
        ranks.agree(partition.column_map(entries.iter().flat_map(place)).and_then(|column_map| {
            let mut triplets = Triplets::default();
            for entry in consumed(entries) {
                let [row, column] = place(&entry).map(|index| column_map.local(index) as u32);
                triplets.push(row, column, entry.value)?;
            }
            let given = triplets.assemble(column_map.len(), column_map.len())?;
            let whole = complete(given, mirror, line, |index| column_map.global(index))?;
            let local = whole.keeping(column_map.owned());
            Ok(Self { columns: partition.clone(), partition, local, column_map })
        }))
    }
}
