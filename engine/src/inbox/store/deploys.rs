//! Handlers' modules, each kept for as long as some handler's history names it.

use redb::ReadableTable;

use super::{Writer, tables};
use crate::event::Name;
use crate::inbox::{Deploy, HandlerRecord, Origin, Result};

const MOST_DEPLOYS: usize = 20;

impl Writer<'_> {
    pub fn record_deploy(&mut self, handler: &Name, deploy: Deploy, module: &[u8]) -> Result<()> {
        let mut modules = self.transaction.open_table(tables::MODULES)?;
        let id = |deploy: &Deploy| u64::from_be_bytes(deploy.version.0);
        if modules.get((id(&deploy), 0))?.is_none() {
            tables::put_blob(&mut modules, id(&deploy), module)?;
        }
        let record = self.handler(handler)?;
        record.deploys.push(deploy);
        if deploy.origin == Origin::Config {
            record.configured = Some(deploy.version);
        }
        if record.deploys.len() > MOST_DEPLOYS {
            let forgotten = record.deploys.remove(0);
            if !self
                .every_record()?
                .flat_map(|record| &record.deploys)
                .any(|kept| kept.version == forgotten.version)
            {
                tables::remove_blob(&mut modules, id(&forgotten))?;
            }
        }
        Ok(())
    }

    fn every_record(&mut self) -> Result<impl Iterator<Item = &HandlerRecord>> {
        let names = self.handlers.iter()?.map(|entry| Ok(Name::from(entry?.0.value())));
        for name in names.collect::<Result<Vec<_>>>()? {
            self.handler(&name)?;
        }
        Ok(self.records.values())
    }
}
