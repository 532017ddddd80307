//! A snapshot as a picture or a download. Each route takes the query string of the page.

mod pictures;

use super::{AppError, Result, Routes};
use crate::analysis::{Analysis, DeviceView};
use crate::render::view::View;

pub fn routes() -> Routes {
    pictures::routes()
}

fn device<'a>(view: &View, analysis: &'a Analysis) -> Result<DeviceView<'a>> {
    view.device(analysis).ok_or_else(|| AppError::not_found("The snapshot has nothing on that device."))
}
