//! Directories of numbered records, of which only the newest count. Where a store forbids deletes
//! they grow for ever, so a long one is listed only at its ends.

use crate::{lake::layout::number_of, model::Result, store::Store};

const PAGE: usize = Store::LISTING_PAGE;

/// The lowest numbers, in order.
pub(in crate::lake) async fn first(store: &Store, directory: &str) -> Result<Vec<u64>> {
    Ok(numbers(&store.list_page(directory, None).await?))
}

pub(in crate::lake) async fn all(store: &Store, directory: &str) -> Result<Vec<u64>> {
    Ok(numbers(&store.list(directory).await?))
}

/// In order, and all of them unless they fill a page. If they do, it has the first page, and
/// either all above `known` or the last half page. A right `known` only saves requests.
pub(in crate::lake) async fn ends(
    store: &Store,
    directory: &str,
    known: Option<u64>,
) -> Result<Vec<u64>> {
    let mut names = store.list_page(directory, None).await?;
    if names.len() == PAGE {
        let floor = names.last().and_then(|name| number_of(name)).unwrap_or_default();
        let Some(last) = last_page(store, directory, floor, known).await? else {
            return all(store, directory).await;
        };
        names.extend(last);
    }
    Ok(numbers(&names))
}

/// Whether [`ends`] may have left some out.
pub(super) fn may_be_cut(numbers: &[u64]) -> bool {
    numbers.len() >= PAGE / 2
}

/// Of the names above `floor`. Nothing if the directory has changed too much during the search.
async fn last_page(
    store: &Store,
    directory: &str,
    floor: u64,
    known: Option<u64>,
) -> Result<Option<Vec<String>>> {
    let above =
        async |number: u64| store.list_page(directory, Some(&format!("{number:020}"))).await;
    let (mut low, mut high) = (floor.max(known.unwrap_or_default()), None);
    let page = above(low).await?;
    if page.len() < PAGE {
        return Ok(Some(page));
    }
    loop {
        let probe = high.map_or(low.saturating_mul(8), |high: u64| high.midpoint(low));
        if probe == low {
            return Ok(None);
        }
        let page = above(probe).await?;
        match page.len() {
            PAGE.. => low = probe,
            found if found < PAGE / 2 => high = Some(probe),
            _ => return Ok(Some(page)),
        }
    }
}

fn numbers(names: &[String]) -> Vec<u64> {
    names.iter().filter_map(|name| number_of(name)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;

    use super::*;
    use crate::lake::numbered;

    #[tokio::test]
    async fn a_long_series_is_listed_only_at_its_ends() {
        let (store, mut next) = (Store::over(Arc::new(InMemory::new())), 71);
        for last in [70, 1069, 1070, 1071, 2069, 2070, 9000] {
            for number in next..=last {
                let _ = store.create(&numbered("log", number), "".into()).await.unwrap();
            }
            next = last + 1;
            for known in [None, Some(3), Some(last - 1), Some(last + 5)] {
                let found = ends(&store, "log", known).await.unwrap();
                assert!(found.is_sorted_by(|a, b| a < b) && found.len() < 2 * PAGE);
                let from = known.unwrap_or_default().max(last.saturating_sub(500)).max(70) + 1;
                assert!(found.ends_with(&Vec::from_iter(from..=last)), "{last}, {known:?}");
                assert!(found.starts_with(&Vec::from_iter(71..=last.min(1070))));
            }
        }
    }
}
