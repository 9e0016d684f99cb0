use clap::Args;
#[derive(Args)]
pub struct Summary {
    #[arg(long)]
    pub json: bool,
}
impl Summary {
    pub fn run(self, home: &crate::system::home::Home) -> anyhow::Result<()> {
        let store = crate::store::control::open_store(home)?;
        let g = crate::health::glance::Glance::take(home, &store)?;
        super::output::json(&crate::insight::summary::summary(&store, store.config.budget, g)?)
    }
}
