//! Reading an image. It is decoded here, so that a bad one never reaches a provider.

use std::fs::File;
use std::io::{Cursor, Read};
use std::os::unix::fs::FileExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, Rgba, RgbaImage,
};
use posse_core::{Image, ToolError, ToolOutput};

use crate::files::Target;

/// Anthropic's limit on an image's width and height, in a request that has many images.
const MAX_SIDE: u32 = 2000;
const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_DECODED_BYTES: u64 = 256 << 20;
/// A larger PNG is sent as a JPEG, as every later request repeats it.
const MAX_PNG_BYTES: usize = 1 << 20;

pub(super) fn format(file: &File) -> Option<ImageFormat> {
    let mut start = [0; 16];
    let length = file.read_at(&mut start, 0).ok()?;
    format_of(&start[..length])
}

pub(super) fn format_of(start: &[u8]) -> Option<ImageFormat> {
    image::guess_format(start).ok().filter(ImageFormat::reading_enabled)
}

pub(super) fn read(
    target: &Target,
    file: File,
    format: ImageFormat,
) -> Result<ToolOutput, ToolError> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|e| target.failed("read", e))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(target.failed("show", "the image is larger than 32 MiB"));
    }
    let (image, size) = fit(&bytes, format).map_err(|error| match error {
        image::ImageError::Limits(_) => target.failed("show", "its pixels would take over 256 MiB"),
        other => target.failed("show", other),
    })?;
    let mut output = ToolOutput::from(format!("{target} is an image of {size}."));
    output.images.push(image);
    Ok(output)
}

/// Checks the PNG, JPEG, GIF or WebP in `bytes`, and scales it for a model. This may block the
/// thread for a while.
///
/// # Errors
///
/// Fails if `bytes` is not a valid image in one of these formats, or if its pixels would take over
/// 256 MiB.
pub fn fit_image(bytes: &[u8]) -> Result<Image, ToolError> {
    let fitted = image::guess_format(bytes).and_then(|format| fit(bytes, format));
    let (image, _size) = fitted.map_err(ToolError::new)?;
    Ok(image)
}

/// Returns the image as a model gets it, and a description of its size.
fn fit(bytes: &[u8], format: ImageFormat) -> ImageResult<(Image, String)> {
    let mut picture = decode(bytes, format)?;
    let mut size = format!("{} by {}", picture.width(), picture.height());
    if picture.width().max(picture.height()) > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
        size += &format!(", shown at {} by {}", picture.width(), picture.height());
    }
    Ok((encode(&picture, format)?, size))
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn encode(picture: &DynamicImage, source: ImageFormat) -> ImageResult<Image> {
    let picture = picture.to_rgba8();
    let mut bytes = Vec::new();
    if source != ImageFormat::Jpeg {
        picture.write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_PNG_BYTES {
            return Ok(Image::new("image/png", BASE64_STANDARD.encode(bytes)));
        }
        bytes.clear();
    }
    // JPEG has no transparency, so the picture is drawn on white.
    let mut background = RgbaImage::from_pixel(picture.width(), picture.height(), Rgba([255; 4]));
    image::imageops::overlay(&mut background, &picture, 0, 0);
    JpegEncoder::new_with_quality(&mut bytes, 80).encode_image(&background)?;
    Ok(Image::new("image/jpeg", BASE64_STANDARD.encode(bytes)))
}
