//! `zzz model`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use zzz_core::guid::Label;
use zzz_core::words::counted;
use zzz_ship::depot::{Depot, Model};
use zzz_ship::model;

use super::in_home;
use crate::table::{self, Column};
use crate::terminal::{Out, remark};

const COLUMNS: [Column; 4] =
    [Column::text("NAME"), Column::number("STATED"), Column::number("ASSUMED"), Column::elastic("KEY")];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models, with how many objects each knows
    #[command(alias = "list")]
    Ls {
        /// One JSON object for each model
        #[arg(long)]
        json: bool,
    },

    /// Print the hash of each object that a model knows
    Show {
        /// Its name, or its home's key or nickname
        model: String,
    },

    /// Write a signed file that states what this home has
    Export {
        /// The file to write
        file: PathBuf,

        /// Write what is believed of another home instead; nobody takes that as stated
        #[arg(long, value_name = "MODEL")]
        of: Option<String>,
    },

    /// Take in such a file, and print the model's name
    Import {
        file: PathBuf,

        /// What to call it [default: its host's name]
        #[arg(long = "as", value_name = "NAME")]
        name: Option<Label>,
    },

    /// Make a model of what any of several knows; only what all of them have stated is stated in it
    Combine {
        /// What to call it
        name: Label,

        #[arg(required = true, value_name = "MODEL")]
        models: Vec<String>,

        /// Only what all of them know
        #[arg(long)]
        common: bool,
    },

    /// Forget models; the next sending to their homes finds out what those lack
    Rm {
        #[arg(required = true, value_name = "MODEL")]
        models: Vec<String>,
    },
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        in_home(|home| {
            let (depot, mut out) = (&mut Depot::open(home)?, Out::new());
            let all = |depot: &Depot, names: &[String]| {
                names.iter().map(|name| depot.model(name)).collect::<Result<Vec<_>>>()
            };
            match self {
                Self::Ls { json: true } => out.json_lines(depot.models()?)?,
                Self::Ls { json: false } => {
                    table::print(&mut out, &COLUMNS, depot.models()?.iter().map(row))?;
                }
                Self::Show { model } => {
                    depot.beliefs(depot.model(&model)?.id, false)?.iter().try_for_each(|hash| out.line(hash))?;
                }
                Self::Export { file, of } => {
                    let of = of.map(|name| depot.model(&name)).transpose()?;
                    let count = model::export(depot, of.as_ref(), &file)?;
                    remark(format_args!("{} lists {}", file.display(), counted(count as u64, "object")));
                }
                Self::Import { file, name } => out.line(model::import(depot, &file, name.as_ref())?.name)?,
                Self::Combine { name, models, common } => model::combine(depot, &name, &all(depot, &models)?, common)?,
                Self::Rm { models } => {
                    all(depot, &models)?.iter().try_for_each(|model| depot.forget_model(model.id))?;
                }
            }
            out.finish()
        })
    }
}

fn row(Model { name, key, stated, assumed, .. }: &Model) -> [String; 4] {
    [name.clone(), stated.to_string(), assumed.to_string(), key.map(String::from).unwrap_or_default()]
}
